from skein_core import events as e
from skein_core.analysis.marks import in_diff

DIFF = """\
diff --git a/a.py b/a.py
index 1111111..abcdef0 100644
--- a/a.py
+++ b/a.py
@@ -1,5 +1,5 @@
 one
-two
+2
+2.5
 three
-four
 five
diff --git a/b.py b/b.py
index 2222222..abcdef0 100644
--- a/b.py
+++ b/b.py
@@ -1 +1,2 @@
 ! no mark
+last
"""


def mark(path, start, end, state, blob="abcdef0123"):
    return e.Mark(e.Lines(path, start, end, blob), state, "why\nso")


def test_each_mark_stands_under_its_lines_in_its_own_file():
    marks = [
        mark("a.py", 2, 3, "noticed"),
        mark("a.py", 5, 5, "untried"),
        mark("b.py", 2, 2, "untested"),
    ]
    expected = DIFF.replace("+2.5\n", "+2.5\n✓ Noticed, lines 2-3: why so\n")
    expected = expected.replace(" five\n", " five\n? Untried, line 5: why so\n")
    assert in_diff(DIFF, marks) == expected + "! Untested, line 2: why so\n"


def test_a_mark_on_other_content_is_not_shown():
    assert in_diff(DIFF, [mark("a.py", 2, 3, "untested", blob="9999999")]) == DIFF
