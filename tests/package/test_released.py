"""Programs built against the headers of each release run with today's library, and a later one."""

import re
import shutil
import subprocess

from shipping import BUILD, HEADERS, SOURCE, ProjectTest, make_project, run, some

RELEASES = sorted(some((SOURCE / "abi/released").iterdir()))
PROGRAM = SOURCE / "tests/package/released.c"
EXPECTED = "error 0, results at 24, 24 bytes\niwarp, frwr, 1 up\n"
SHARED = ["-L", BUILD / "lib", f"-Wl,-rpath,{BUILD}/lib", "-lxprtrdma"]


def flags(*words):
    return run("pkg-config", *words).split()


class Released(ProjectTest):
    def echo_server(self):
        command = [BUILD / "bin/echo_server", "127.0.0.1:0", "provider=iwarp"]
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        return "127.0.0.1:" + server.stdout.readline().split()[-1]

    def check_program(self, *library):
        folder = self.scratch()
        for release in RELEASES:
            run("gcc", "-c", "-I", release, PROGRAM, cwd=folder)
            run("g++", "-o", "released", "released.o", *library, cwd=folder)
            self.assertEqual(run(folder / "released", self.echo_server(), timeout=120), EXPECTED)

    def test_the_examples(self):
        for release in RELEASES:
            project = make_project(self.scratch() / "project")
            cflags = [f"-I{release}", *flags("--cflags", "libtirpc")]
            libraries = [*map(str, SHARED), *flags("--libs", "libtirpc", "libnfs")]
            run("make", "-C", project, "CFLAGS=" + " ".join(cflags),
                "LDLIBS=" + " ".join(libraries))
            self.check_examples(project, BUILD.resolve())

    def test_every_package_has_the_version_of_a_release(self):
        stated = {name: some(re.findall(pattern, (SOURCE / name).read_text(), re.M))[0]
                  for name, pattern in (("CMakeLists.txt", r"^project.* VERSION (\S+)"),
                                        ("debian/changelog", r"^xprtrdma \((\S+)\)"),
                                        ("packaging/xprtrdma.spec", r"^Version: +(\S+)"),
                                        ("packaging/recipe.yaml", r"^  version: (\S+)"))}
        self.assertEqual(len(set(stated.values())), 1, stated)
        self.assertIn(stated["CMakeLists.txt"], [release.name for release in RELEASES])

    def test_every_sized_struct(self):
        self.check_program(*SHARED)

    def test_with_a_library_whose_structs_have_grown(self):
        folder = self.scratch()
        header = shutil.copytree(HEADERS, folder / "xprtrdma") / "xprtrdma.h"
        text, grown = re.subn(r"^};", "    uint64_t added[3];\n};", header.read_text(), flags=re.M)
        self.assertEqual(grown, 5)
        header.write_text(text)
        # These are the only files that see the structs, apart from the two front ends.
        sources = [source for layer in ("api", "client", "binding")
                   for source in some((SOURCE / "rpc" / layer).glob("*.cpp"))]
        (folder / "grown.cpp").write_text("".join(f'#include "{name}"\n' for name in sources))
        run("g++", "-std=c++20", "-c", "-I.", "-I", SOURCE, "grown.cpp", cwd=folder)
        # The archive has the same functions, and the linker takes the first of each.
        self.check_program("-Wl,--allow-multiple-definition", folder / "grown.o",
                           BUILD / "lib/libxprtrdma.a",
                           *flags("--libs", "libtirpc", "librdmacm", "libibverbs", "libisal"))
