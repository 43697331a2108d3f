python3 - <<'PY'
from pathlib import Path

for name, old, new in [
    ("catalog.py", 'row: row["minimum"]', 'row: int(row["minimum"])'),
    ("orders.py", "counts[product]", "counts[product.lower()]"),
]:
    path = Path(name)
    path.write_text(path.read_text().replace(old, new))
PY
