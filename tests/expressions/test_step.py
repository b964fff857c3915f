"""Reading the Join step of a plan file."""

from pathlib import Path

import pytest

from streammerge.errors import UsageError
from streammerge.expressions.columns import parse_column
from streammerge.expressions.step import MAX_SIZE, Step, read_step

KEYS = "<keyA>id</keyA><keyB>id</keyB>"


def join(properties: str = KEYS, attributes: str = "") -> str:
    return f'<step className="tasks.merge.Join" {attributes}><properties>{properties}</properties></step>'


def read(folder: Path, xml: str) -> Step:
    (folder / "plan.xml").write_text(xml)
    return read_step(str(folder / "plan.xml"))


@pytest.mark.parametrize(
    "xml",
    [
        """<model><step className="tasks.io.Reader"/><step className="tasks.merge.Join"><properties>
             <joinType> left </joinType><keyA>id</keyA><keyB>ref</keyB>
             <columnDefinitions>
               <columnDefinition name="n" type="long" expression="a &lt; 1"/>
             </columnDefinitions>
           </properties></step></model>""",
        """<step xmlns="urn:plans" className="tasks.merge.Join">
           <properties joinType="LEFT" leftKey="in_left.id" rightKey="[ref]">
           <columnDefinitions><columnDefinition>
             <name>n</name><type>LONG</type><expression><![CDATA[a < 1]]></expression>
           </columnDefinition></columnDefinitions></properties></step>""",
    ],
)
def test_properties_are_attributes_or_elements(tmp_path: Path, xml: str) -> None:
    assert read(tmp_path, xml) == Step("left", ["id"], ["ref"], [parse_column("n:int=a < 1")])


def test_defaults_and_compound_keys(tmp_path: Path) -> None:
    step = read(tmp_path, join("<keyA>id, [last name]</keyA><keyB>in_b.id,[a,b]</keyB>"))
    assert step == Step("inner", ["id", "last name"], ["id", "[a,b]"], [])


def test_a_disabled_step_gives_way(tmp_path: Path) -> None:
    disabled = join("<keyA>old</keyA><keyB>old</keyB>", 'disabled="true"')
    assert read(tmp_path, f"<model>{disabled}{join()}</model>").key_a == ["id"]


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        ("<model>\n<step>\n</model>", "line 3: malformed XML: mismatched tag"),
        ("", "line 1"),
        ('<?xml version="1.0" encoding="nonsense"?><a/>', "line 1"),
        ('<!DOCTYPE m [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><m>&b;</m>', "DOCTYPE"),
        ('<model><step className="tasks.LookupJoin"/></model>', "no step whose className"),
        (
            "<m>" + join(attributes='id="one"') + join(attributes='id="two"') + "</m>",
            "2 Join steps: one, two",
        ),
        ('<step className="a.Join"/>', "no properties"),
        (join("<keyA>id</keyA>"), "no keyB"),
        (join("<keyA>upper(id)</keyA><keyB>id</keyB>"), "only fields can be keys"),
        (join(KEYS + "<joinType>lft</joinType>"), "Did you mean left"),
        (join(KEYS + '<columnDefinitions><c name="x"/></columnDefinitions>'), "1 has no expression"),
        (
            join(KEYS + '<columnDefinitions><c name="x" expression="1" type="b"/></columnDefinitions>'),
            "not a type",
        ),
    ],
)
def test_refusals_name_the_file(tmp_path: Path, xml: str, words: str) -> None:
    with pytest.raises(UsageError, match=rf"(?s)plan\.xml.*{words}"):
        read(tmp_path, xml)


def test_a_missing_or_huge_file_is_refused(tmp_path: Path) -> None:
    with pytest.raises(UsageError, match="No such file"):
        read_step(str(tmp_path / "absent.xml"))
    with pytest.raises(UsageError, match="larger than 16M"):
        read(tmp_path, join() + " " * MAX_SIZE)
