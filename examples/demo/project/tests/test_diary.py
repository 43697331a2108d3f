import unittest
from datetime import date

from whenfree.diary import Diary
from whenfree.spans import Span

DIARY = Diary.parse("""
    # March
    weekdays    09:00-10:00  ana,ben  Support
    Tue         11:00-12:00  Ana      Planning
    2025-03-04  15:00-16:00  ben      Interview
""")


class DiaryTest(unittest.TestCase):
    def test_weekly_entries_repeat(self):
        self.assertEqual(DIARY.busy("ana", date(2025, 3, 11)), [Span(540, 600), Span(660, 720)])

    def test_dated_entries_happen_once(self):
        self.assertIn(Span(900, 960), DIARY.busy("ben", date(2025, 3, 4)))
        self.assertNotIn(Span(900, 960), DIARY.busy("ben", date(2025, 3, 11)))

    def test_weekdays_leave_out_the_weekend(self):
        self.assertEqual(DIARY.busy("ana", date(2025, 3, 8)), [])

    def test_unknown_person(self):
        with self.assertRaisesRegex(ValueError, "zoe"):
            DIARY.busy("zoe", date(2025, 3, 4))

    def test_errors_name_the_line(self):
        with self.assertRaisesRegex(ValueError, "line 2"):
            Diary.parse("mon 09:00-10:00 ana Support\nmon 09:00 ana Support")
