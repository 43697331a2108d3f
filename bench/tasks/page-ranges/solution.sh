cat > pages.py <<'PY'
import re
import sys

ITEM = re.compile(r"!?(?:([0-9]+)|([0-9]*)-([0-9]*)(?:/([0-9]+))?)")


def expand(item, total):
    match = ITEM.fullmatch(item)
    if not match:
        raise ValueError(f"not a page or a range: {item!r}")
    page, start, end, step = match.groups()
    start, end, step = int(page or start or 1), int(page or end or total), int(step or 1)
    if not (1 <= start <= total and 1 <= end <= total and step):
        raise ValueError(f"pages run from 1 to {total} and steps from 1: {item!r}")
    return range(start, end + 1, step) if start <= end else range(start, end - 1, -step)


def select(spec, total):
    chosen = {}
    for item in map(str.strip, spec.split(",")):
        for page in expand(item, total):
            if item.startswith("!"):
                chosen.pop(page, None)
            else:
                chosen[page] = True
    return list(chosen)


if __name__ == "__main__":
    try:
        print(*select(sys.argv[2], int(sys.argv[1])))
    except ValueError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
PY
