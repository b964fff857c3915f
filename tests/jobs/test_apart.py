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


@pytest.mark.parametrize("second", ["a.csv", "./a.csv"])
def test_a_file_that_is_given_twice_has_options_for_each(quick_cli, files, second):
    files(a_csv="year,k,v\n1,1,x\n2,1,y\n3,1,z\n")
    sides = "--for", "a.csv", "--where", "year = 1", "--for", second, "--where", "year = 2"
    assert quick_cli("diff", "a.csv", second, "-k", "k", *sides).stdout.split()[1:] == ["2,1,y,changed"]


def test_the_filters_of_two_sections_both_hold(quick_cli, files):
    files(a_csv="v\n1\n2\n3\n")
    sections = "--for", "a.csv", "--where", "v > 1", "--for", "*.csv", "--where", "v < 3"
    assert quick_cli("merge", "a.csv", *sections).stdout.split() == ["v", "2"]


def test_a_record_is_rejected_once_though_one_reader_has_joined_it(quick_cli, files, tmp_path):
    inputs = [{"name": "a", "path": "a.csv", "types": {"v": "int"}}, {"name": "b", "path": "b.csv"}]
    outputs = [{"input": name, "path": f"of-{name}.csv", "columns": ["w=v * 2"]} for name in ("a", "join")]
    job = {"rejects": "r.jsonl", "max_rejects": 1, "inputs": inputs, "steps": [{"operation": "join", "key": "k"}]}
    files(a_csv="k,v\nx,1\nx,many\n", b_csv="k,u\nx,2\n", job_toml=toml(job | {"outputs": outputs}))
    assert quick_cli("run", "job.toml").code == 0
    assert (tmp_path / "r.jsonl").read_text().count("\n") == 1 and (tmp_path / "of-join.csv").read_text() == "w\n2\n"


def test_sections_that_fit_no_mention_of_a_file_are_refused(quick_cli, files):
    files(a_csv="v\n1\n")
    sections = [word for number in "123" for word in ("--for", "a.csv", "--where", f"v = {number}")]
    quick_cli("diff", "a.csv", "a.csv", *sections).assert_error(2, "given twice")


def test_each_spelling_of_a_database_has_its_query(quick_cli, files):
    files(a_csv="v\n1\n")
    assert quick_cli("merge", "a.csv", "-o", "s.db#t").code == 0
    queries = "--for", "./s.db", "--query", "select 2 as v", "--for", "s.db", "--query", "select 1 as v"
    assert quick_cli("diff", "s.db", "./s.db", "-k", "v", *queries).stdout.split()[1:] == ["1,deleted", "2,new"]


def test_the_glob_of_a_section_stays_within_its_folder(quick_cli, files, tmp_path):
    (tmp_path / "archive").mkdir()
    files(**{"a1_csv": "v\n1\n", "archive/b_csv": "v\n2\n"})
    assert quick_cli("merge", "a?.csv", "archive/b.csv", "--for", "a*.csv", "--where", "v > 5").stdout == "v\n2\n"


def test_the_options_of_an_input_cannot_seem_to_be_for_one_table(quick_cli):
    words = "sync export s.db --table orders --for export --skip-footer 1"
    quick_cli(*words.split()).assert_error(2, "before the first --table")
