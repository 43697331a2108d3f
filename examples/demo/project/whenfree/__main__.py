"""The command line."""

import argparse
from datetime import date
from pathlib import Path

from .diary import Diary
from .suggest import earliest, openings


def main() -> None:
    parser = argparse.ArgumentParser(prog="whenfree", description="Find a time to meet.")
    parser.add_argument("diary", type=Path)
    parser.add_argument("day", type=date.fromisoformat)
    parser.add_argument("people", nargs="+")
    parser.add_argument("--minutes", type=int, default=30, help="length of the meeting")
    args = parser.parse_args()
    try:
        diary = Diary.parse(args.diary.read_text(encoding="utf-8-sig"))
        if found := openings(diary, args.people, args.day, args.minutes):
            print(*found, sep="\n")
        else:
            day, span = earliest(diary, args.people, args.day, args.minutes)
            print(f"Nothing on {args.day}. The next chance is {day}, {span}.")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
