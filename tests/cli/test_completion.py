"""Shell completion, in a real bash."""

import subprocess

import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("mer", ["merge"]),
        ("merge --idle", ["--idle-timeout"]),
        ("merge -s s", ["sequence", "sorted"]),
        ("join --how se", ["semi"]),
        ("diff ord", ["orders.csv"]),
        ("sort -o ord", ["orders.csv"]),
    ],
)
def test_bash_completes(tmp_path, quick_cli, typed, offered):
    (tmp_path / "orders.csv").touch()
    (tmp_path / "script").write_text(quick_cli("completion", "bash").stdout)
    session = f"""
        source ./script
        COMP_LINE="streammerge {typed}"; COMP_POINT=${{#COMP_LINE}}
        COMP_WORDS=($COMP_LINE); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p streammerge | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", session], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == offered


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(quick_cli, shell):
    assert "idle-timeout" in quick_cli("completion", shell).stdout
