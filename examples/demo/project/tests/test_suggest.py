import unittest
from datetime import date
from pathlib import Path

from whenfree.diary import Diary
from whenfree.suggest import earliest, openings

TEAM = Diary.parse((Path(__file__).parent.parent / "team.diary").read_text())
MON, TUE, WED, THU, FRI, SAT = (date(2025, 3, day) for day in range(3, 9))


def free(people, day, minutes=30):
    return [str(span) for span in openings(TEAM, people.split(), day, minutes)]


class OpeningsTest(unittest.TestCase):
    def test_one_person(self):
        self.assertEqual(free("chen", THU), ["09:15-13:00", "16:00-17:00"])

    def test_two_people(self):
        self.assertEqual(free("ana ben", TUE), ["09:15-11:00", "12:00-15:00", "16:00-17:00"])

    def test_whole_team(self):
        self.assertEqual(free("ana ben chen", THU), ["09:15-13:00", "16:00-17:00"])

    def test_starts_on_a_quarter_of_an_hour(self):
        self.assertEqual(free("ana", WED), ["09:15-10:00", "11:00-17:00"])

    def test_short_openings_are_left_out(self):
        self.assertEqual(free("ben chen", THU, minutes=90), ["09:15-13:00"])

    def test_nothing_at_the_weekend(self):
        self.assertEqual(free("ana", SAT), [])


class EarliestTest(unittest.TestCase):
    def test_same_day(self):
        day, span = earliest(TEAM, ["ana", "ben"], MON, 60)
        self.assertEqual((day, str(span)), (MON, "09:15-10:15"))

    def test_moves_on_to_a_later_day(self):
        day, span = earliest(TEAM, ["ana", "chen"], THU, 240)
        self.assertEqual((day, str(span)), (FRI, "09:15-13:15"))

    def test_gives_up(self):
        with self.assertRaisesRegex(ValueError, "no time"):
            earliest(TEAM, ["ana"], MON, 480)
