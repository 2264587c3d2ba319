"""FetchContent builds the last commit inside a user's project."""

from shipping import SOURCE, ProjectTest, make_project, run


class Fetched(ProjectTest):
    def test_from_a_git_url(self) -> None:
        if not (SOURCE / ".git").exists():
            self.skipTest("this is not a git checkout")
        top = self.scratch()
        built = top / "built"
        commit = run("git", "-C", SOURCE, "rev-parse", "HEAD").strip()
        unneeded = ("boost_unit_test_framework", "CLI11", "fmt")
        absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in unneeded]
        run("cmake", "-GNinja", "-S", make_project(top / "project"), "-B", built, *absent,
            f"-DURL=file://{SOURCE}", f"-DTAG={commit}")
        run("cmake", "--build", built, "-j2")
        self.check_examples(built / "xprtrdma", built)
        self.check_examples(built / "static", None)

        # The project's own settings and installation stay its own.
        cache = (built / "CMakeCache.txt").read_text().splitlines()
        self.assertIn("CMAKE_BUILD_TYPE:STRING=", cache)
        self.assertEqual([line for line in cache if line.startswith("BUILD_TESTING")], [])
        run("cmake", "--install", built, "--prefix", top / "prefix")
        self.assertFalse((top / "prefix").exists())
