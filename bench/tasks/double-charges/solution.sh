python3 - <<'PY'
import gzip
from collections import Counter
from pathlib import Path

charges, taken, refunded = {}, set(), set()
for path in Path("logs").glob("*/*"):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        for line in file:
            _, event, *pairs = line.split()
            fields = dict(pair.split("=") for pair in pairs)
            if event == "charge":
                charges[fields["id"]] = fields["order"], int(fields["cents"])
            if fields["status"] == "ok":
                (refunded if event == "refund" else taken).add(fields["id"])

paid = Counter(charges[charge] for charge in taken - refunded)
rows = [f"{order},{cents * (n - 1)}\n" for (order, cents), n in sorted(paid.items()) if n > 1]
Path("owed.csv").write_text("order,cents\n" + "".join(rows))
PY
