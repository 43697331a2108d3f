import argparse
from pathlib import Path

from items import parse


def main(argv=None):
    parser = argparse.ArgumentParser(description="Show a to-do list.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--all", action="store_true", help="include finished items")
    args = parser.parse_args(argv)
    items = [item for item in parse(args.file.read_text()) if args.all or not item.done]
    for item in items:
        print(item.number, item.text)


if __name__ == "__main__":
    main()
