import unittest

from whenfree.spans import Span, gaps, merge


class SpanTest(unittest.TestCase):
    def test_reads_and_prints_clock_times(self):
        self.assertEqual(Span.parse("9:05-10:30"), Span(545, 630))
        self.assertEqual(str(Span(545, 630)), "09:05-10:30")

    def test_refuses_impossible_times(self):
        for text in ("10:00-09:00", "09:60-11:00", "23:00-25:00", "noon"):
            with self.assertRaises(ValueError):
                Span.parse(text)

    def test_back_to_back_is_not_an_overlap(self):
        self.assertFalse(Span(0, 30).overlaps(Span(30, 60)))

    def test_merge(self):
        spans = [Span(90, 120), Span(0, 30), Span(20, 45), Span(45, 60)]
        self.assertEqual(merge(spans), [Span(0, 60), Span(90, 120)])

    def test_gaps(self):
        spans = [Span(0, 10), Span(20, 40), Span(50, 60), Span(90, 120)]
        self.assertEqual(gaps(spans, Span(30, 100)), [Span(40, 50), Span(60, 90)])
