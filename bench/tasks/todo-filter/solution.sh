python3 - <<'PY'
from pathlib import Path

OPTIONS = '''\
    parser.add_argument("--tag", action="append", default=[], help="only items with this tag")
    parser.add_argument("--due-by", type=date.fromisoformat, help="only items due by this day")
'''
FILTERS = '''\
    tags = {f"#{tag.lower()}" for tag in args.tag}
    items = [item for item in items if tags <= set(item.text.lower().split())]
    if args.due_by:
        items = [item for item in items if item.due and item.due <= args.due_by]
        items.sort(key=lambda item: item.due)
'''
path = Path("todo.py")
text = path.read_text()
for before, new in [
    ("from pathlib", "from datetime import date\n"),
    ("    args = ", OPTIONS),
    ("    for item in items:", FILTERS),
]:
    text = text.replace(before, new + before)
path.write_text(text)
PY
cat >> test_todo.py <<'PY'

    def test_tags(self):
        self.assertEqual(numbers("--tag", "Work", "--tag", "travel"), [3])

    def test_due_by(self):
        self.assertEqual(numbers("--due-by", "2025-04-01"), [3, 1])
PY
