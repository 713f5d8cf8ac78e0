"""A campaign over a real sshd. It talks through pipes, so no port is opened."""

import os
import shutil
import subprocess
import sys


def test_campaign_over_ssh_comes_back_merged(cli, needed, loaders, tmp_path):
    sshd = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")
    needed("sshd", sshd and shutil.which("ssh") and (os.geteuid() or os.path.isdir("/run/sshd")))
    for key in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True
        )
    (tmp_path / "known").write_text(f"node {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "server").write_text(
        f"HostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "StrictModes no\nUsePAM no\n"
    )
    (tmp_path / "client").write_text(
        f"ProxyCommand {sshd} -i -f {tmp_path}/server\nIdentityFile {tmp_path}/user\n"
        f"UserKnownHostsFile {tmp_path}/known\nBatchMode yes\n"
    )
    node = f"2*ssh=node//ssh_config={tmp_path}/client//python={sys.executable}//chdir={tmp_path}"
    # Every scenario fails, so the outcome does not depend on how many there is time for.
    target = f"{loaders}/faulty.py:prints_a_traceback"
    done = cli(
        "fuzz",
        target,
        "--seconds=1",
        "--overtime=200",
        "--seed=1",
        "--tx",
        node,
        "--json",
        "report.json",
    )
    assert done.status == 1, done.out + done.err
    (bug,) = done.report["bugs"]
    assert done.report["scenarios"] >= 2
    assert bug["reproduced"] == bug["tries"] > 0
    assert (tmp_path / bug["file"]).exists()
