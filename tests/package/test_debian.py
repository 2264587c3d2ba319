"""An installed tree does the main job against the lab's server."""

import difflib
import os
import re
from pathlib import Path

from shipping import BUILD, PAYLOAD, SOURCE, ProjectTest, loaded_library, make_project, run

LAB = SOURCE / "tests/lab/lab"


class MainJob(ProjectTest):
    def check_tcp_form(self, project: Path, name: str) -> None:
        """Apart from comments, one statement and one #include differ."""
        tcp, rdma = ([line for line in (project / file).read_text().splitlines()
                      if "/* TCP" not in line]
                     for file in (f"tcp_{name}.c", f"{name}.c"))
        changes = [line for line in difflib.ndiff(tcp, rdma) if line[0] in "+-"]
        self.assertEqual(changes[:2], ["- #include <rpc/rpc.h>", "+ #include <xprtrdma/tirpc.h>"])
        self.assertEqual([line[0] for line in changes[2:]], ["-", "+"])
        self.assertIsNone(loaded_library(project / f"tcp_{name}"))

    def test_the_installed_tree_alone_does_the_main_job(self) -> None:
        top = self.scratch(inside=re.findall("^LAB_SHARE=(.*)", run(LAB, "env"), re.MULTILINE)[0])
        root = top / "root"
        run("cmake", "--install", BUILD, "--prefix", root)

        project = make_project(top / "project")
        folder = next(root.rglob("xprtrdma.pc")).parent
        run("make", "-C", project, f"LDFLAGS=-Wl,-rpath,{folder.parent}", "all", "tcp_echo_client",
            "tcp_echo_server", env={**os.environ, "PKG_CONFIG_PATH": str(folder)})
        self.check_examples(project, root)
        self.check_tcp_form(project, "echo_client")
        self.check_tcp_form(project, "echo_server")

        (project / "payload").write_bytes(PAYLOAD)
        run(LAB, "run", "--", SOURCE / "tests/package/main-job", root / "bin", project)
