"""What ctest asks of the test programs agrees with what they hold. BUILD_DIR names a build.

Boost.Test passes if any one part of a filter selects a case, and nothing tells of a case that no
filter selects. Python's unittest passes a module that has no test.
"""

import os
import re
import unittest
from fnmatch import fnmatchcase
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ["BUILD_DIR"]) / "tests"
UNIT = re.compile(r"^BOOST_\w+_TEST_(SUITE_END|SUITE|CASE)\(\s*(\w*)([^{\n]*)", re.MULTILINE)


def cases_in(source):
    """Each case's suites and name, and whether it runs only when a filter names it."""
    suites = []
    for kind, name, rest in UNIT.findall(source.read_text()):
        if kind == "SUITE_END":
            suites.pop()
            continue
        units = [*suites, (name, "disabled()" in rest)]
        if kind == "SUITE":
            suites = units
        else:
            yield tuple(name for name, _ in units), any(disabled for _, disabled in units)


def selects(part, path):
    levels = part.lstrip("!+").split("/")
    return len(levels) <= len(path) and all(
        any(fnmatchcase(name, pattern) for pattern in level.split(","))
        for level, name in zip(levels, path))


def alternatives(part):
    """a/b,c is a/b and a/c."""
    *suites, last = part.split("/")
    return ["/".join([*suites, name]) for name in last.split(",")]


def commands(folder):
    return re.findall(r"^add_test\((.*)\)$", (folder / "CTestTestfile.cmake").read_text(), re.M)


class Selection(unittest.TestCase):
    def setUp(self):
        self.commands = {file.parent.name: commands(file.parent)
                         for file in BUILD.glob("*/CTestTestfile.cmake")}
        self.cases = [case for source in TESTS.rglob("*.cpp") for case in cases_in(source)]
        self.assertIn((("simulation", "every_promise_holds_under_random_faults"), False),
                      self.cases)

    def filters(self, folder):
        """For each command, in any folder, that runs one of this folder's Boost.Test programs, the
        parts of its filter."""
        programs = set(re.findall(r'/bin/test_\w+"', "\n".join(self.commands[folder])))
        return [[part for found in re.findall(r'"--run_test=([^"]*)"', command)
                 for part in found.split(":") if "@" not in part]
                for commands in self.commands.values() for command in commands
                if any(program in command for program in programs)]

    def test_each_part_of_each_filter_selects_a_case(self):
        parts = {one for folder in self.commands for parts in self.filters(folder)
                 for part in parts for one in alternatives(part)}
        self.assertIn("simulation", parts)
        self.assertEqual({part for part in parts
                          if not any(selects(part, path) for path, _ in self.cases)}, set())

    def test_each_case_is_run_by_a_test(self):
        def runs(parts, path, disabled):
            wanted = [part for part in parts if not part.startswith("!")]
            chosen = any(selects(part, path) for part in wanted) if wanted else not disabled
            return chosen and not any(selects(part, path) for part in parts if part not in wanted)

        self.assertEqual([path for folder in self.commands
                          for source in (TESTS / folder).glob("*.cpp")
                          for path, disabled in cases_in(source)
                          if not any(runs(parts, path, disabled)
                                     for parts in self.filters(folder))], [])

    def test_each_python_module_has_tests_and_is_run(self):
        modules = list(TESTS.glob("*/test_*.py"))
        self.assertIn(Path(__file__).resolve(), modules)
        for module in modules:
            with self.subTest(module=module.name):
                self.assertIn("\n    def test_", module.read_text())
                self.assertRegex("\n".join(self.commands[module.parent.name]),
                                 rf'["/]{module.stem}[".]')


if __name__ == "__main__":
    unittest.main()
