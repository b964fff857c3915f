"""Names with dots or commas in them stay apart from paths and lists."""


def test_a_member_and_a_field_of_its_name_each_have_their_changes(quick_cli, files):
    files(a_jsonl='{"id":1,"m":{"a":1},"m.a":5}\n{"id":2,"m":{"a":1},"m.a":5}\n')
    files(b_jsonl='{"id":1,"m":{"a":2},"m.a":5}\n{"id":2,"m":{"a":1},"m.a":6}\n')
    words = "diff", "a.jsonl", "b.jsonl", "-k", "id", "--changes", "w", "--only", "changed"
    assert [list(each["w"]) for each in quick_cli(*words).records] == [["[m].[a]"], ["m.a"]]
    assert [list(each["w"]) for each in quick_cli(*words, "--drop", "m").records] == [[], ["m.a"]]


def test_a_name_with_a_comma_goes_in_brackets_in_a_list(quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text('id,"size, cm",[x],y\n1,5,6,7\n')
    assert quick_cli("merge", "a.csv", "--drop", "[x], [size, cm],y").stdout == "id\n1\n"


def test_a_member_can_be_reached_beside_a_field_of_its_name(quick_cli, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a.b":1,"a":{"b":2}}\n')
    done = quick_cli("merge", "a.jsonl", "-c", "a.*", "-c", "x=[a].[b]", "-c", "y=[a.b]", "-c", "z=a.b")
    assert done.records == [{"b": 2, "x": 2, "y": 1, "z": 1}]


def test_a_field_named_case_can_stand_beside_a_choice_on_a_bracket(quick_cli, files):
    files(a_csv="case\n1\n2\n")
    assert quick_cli("merge", "a.csv", "-c", "x=case (case + 1) when 2 then 'a' end").stdout.split() == ["x", "a", '""']
