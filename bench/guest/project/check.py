"""The tests of words.c. One fails until the benchmark's edit mends the program."""

import subprocess
import unittest


def words(text: str) -> list[str]:
    return subprocess.check_output(["./words"], input=text, text=True).splitlines()


class Words(unittest.TestCase):
    def test_the_most_frequent_is_first(self) -> None:
        self.assertEqual(words("b a, b"), ["2 b", "1 a"])

    def test_no_input_has_no_words(self) -> None:
        self.assertEqual(words(""), [])

    def test_letter_case_does_not_count(self) -> None:
        self.assertEqual(words("The the"), ["2 the"])


if __name__ == "__main__":
    unittest.main()
