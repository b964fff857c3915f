"""What one reader or output does with a record changes nothing for another."""

import zipfile

import pytest

from tests.daemon.job_rig import toml


@pytest.mark.parametrize("selection", [{"columns": ["w=v * 2"]}, {"where": "v > 0"}])
@pytest.mark.parametrize("step", [-1, 1])
def test_an_expression_fails_on_a_record_that_another_reader_has_rejected(quick_cli, files, selection, step):
    outputs = [{"input": "sort", "path": "s.csv"}, {"input": "a", "path": "o.csv", **selection}][::step]
    steps = [{"operation": "sort", "inputs": ["a"], "key": "v:int"}]
    job = {"rejects": "r.jsonl", "inputs": [{"name": "a", "path": "a.csv"}], "steps": steps, "outputs": outputs}
    files(a_csv="k,v\nx,1\ny,bad\nz,2\nw,3\n", job_toml=toml(job))
    quick_cli("run", "job.toml").assert_error(3, "line 3", "not a number")


def texts_in(path):
    with zipfile.ZipFile(path) as book:
        return "".join(book.read(name).decode() for name in book.namelist())


def test_a_report_adds_nothing_to_a_workbook(quick_cli, files, tmp_path):
    steps = [{"operation": "diff", "key": "k", "report": "r.html"}]
    outputs = [{"path": "o.xlsx", "drop": ["pay"]}]
    job = {"inputs": [{"path": "a.csv"}, {"path": "b.csv"}], "steps": steps, "outputs": outputs}
    files(a_csv="k,pay\n1,5\n", b_csv="k,pay\n1,5\n2,84567\n", job_toml=toml(job))
    assert quick_cli("run", "job.toml").code == 0
    assert "84,572" in (tmp_path / "r.html").read_text() and "84567" not in texts_in(tmp_path / "o.xlsx")


def test_the_workbook_of_one_value_tells_nothing_of_the_others(quick_cli, files, tmp_path):
    files(a_csv="k,v\na,1\nb,84567\n")
    assert quick_cli("match", "a.csv", "a.csv", "-k", "k", "--amount", "v", "-o", "of-{k}.xlsx").code == 0
    assert "8456" not in texts_in(tmp_path / "of-a.xlsx") and "84567" in texts_in(tmp_path / "of-b.xlsx")
