"""Values whose meaning is in doubt give the right answer, or an error whose remedy works."""

import shlex

import pytest


@pytest.fixture
def run(tmp_path, quick_cli):
    def run(command, **texts):
        for name, text in texts.items():
            (tmp_path / f"{name}.csv").write_text(text.replace("|", "\n") + "\n")
        return quick_cli(*shlex.split(command))

    return run


@pytest.mark.parametrize("value", ["31-01-2024", "31-Jan-24", "31.01.2024 r.", "2024. 9. 30.", "10:00 31/01/2024"])
@pytest.mark.parametrize("command", ["sort a.csv -k v", "merge a.csv --where \"v < '2024-02-15'\""])
def test_dates_that_are_not_read_are_never_ordered_as_text(run, value, command):
    done = run(command, a=f"v|{value}")
    assert (done.code, "has to be declared" in done.stderr) == (2, True)
    assert run(f"{command} --type v=text").code == 0


@pytest.mark.parametrize("other", ["NULL,", "Lyon,Lyon"])
def test_a_marker_that_is_text_against_an_empty_cell_is_explained(run, other):
    command, remedy, (a, b) = "diff a.csv b.csv -k id -c flag", "--for a.csv --null NULL", other.split(",")
    assert remedy in run(command, a=f"id,v|1,NULL|2,{a}", b=f"id,v|1,|2,{b}").stderr
    assert run(f"{command} {remedy}").stdout.split() == ["flag", "identical", "identical"]


def test_the_same_text_in_two_notations_is_no_near_miss(run):
    done = run("diff a.csv b.csv -k id -c flag", a="id,v|1,01/02/2024|2,13/02/2024", b="id,v|1,01/02/2024|2,02/13/2024")
    assert (done.stdout.split(), done.stderr) == (["flag", "changed", "identical"], "")


def test_bits_equal_booleans_once_they_are_declared(run):
    command, remedy = "diff a.csv b.csv -k id -c flag", "--for a.csv --type v=bool"
    assert remedy in run(command, a="id,v|1,1|2,0", b="id,v|1,TRUE|2,TRUE").stderr
    assert run(f"{command} {remedy}").stdout.split() == ["flag", "identical", "changed"]


@pytest.mark.parametrize("values", ["1,9|1,10|1,pending", "1,31-01-2024|1,01-02-2024"])
def test_the_remedy_for_newest_names_newest(run, values):
    assert "--newest v:text" in run("sort a.csv -k id --newest v", a=f"id,v|{values}").stderr
    assert run("sort a.csv -k id --newest v:text").code == 0


def test_a_declared_number_in_an_ambiguous_notation_is_not_written_as_a_string(run):
    assert "--type 'v=decimal(.)'" in run("merge a.csv --type v=decimal --to jsonl", a='id,v|1,"1,250"').stderr
    assert run("merge a.csv --type 'v=decimal(.)' --to jsonl").stdout == '{"id":1,"v":1250}\n'


@pytest.mark.parametrize("command", ["sort a.jsonl -k v", "merge a.jsonl --type v=int", "merge a.jsonl --rename v=w"])
def test_an_option_may_name_a_field_that_comes_after_the_sample(run, tmp_path, command):
    (tmp_path / "a.jsonl").write_text('{"id":1}\n' * 1500 + '{"id":2,"v":10}\n')
    assert run(command).stdout.endswith(":10}\n")
