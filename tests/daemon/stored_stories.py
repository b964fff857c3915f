"""The jobs whose state folders are kept in `states/FORMAT/NAME`, one for each operator that holds records.

The release of that format was given the text `before`, and was stopped, in some stories while records were on their
way between the parts of the job. Files that are `gone` went while it ran.
"""

from dataclasses import dataclass, field


@dataclass
class Story:
    operation: dict
    inputs: list
    before: dict
    after: dict
    whole: str  # the outputs of a run that was never stopped, end to end
    gone: tuple = ()
    outputs: list = field(default_factory=lambda: [{"path": "out.csv"}])
    since: int = 1  # the first format whose release could run it

    @property
    def job(self):
        return {**self.operation, "inputs": self.inputs, "outputs": self.outputs}


def followed(*paths, **options):
    return [{"path": path, "follow": True, **options} for path in paths]


def table(name, **options):
    return {"connector": "sql", "url": "out.db", "table": name, **options}


STORIES = {
    "window": Story(
        {"merge": {"key": "n", "window": 2}},
        followed("in-*.csv"),
        {"in-a.csv": "n\n10\n11\n12\n13\n14\n", "in-b.csv": "n\n1\n2\n3\n"},
        {"in-b.csv": "20\n21\n22\n23\n"},
        "n 1 2 3 10 11 12 13 14 20 21",
        gone=("in-a.csv",),
    ),
    "first": Story(
        {"merge": {"key": "n", "duplicates": "first", "label": "from"}},
        followed("a.csv", "b.csv", rename={"nr": "n"}),
        {"a.csv": "nr\n1\n2\n", "b.csv": "nr\n2\n4\n"},
        {"a.csv": "2\n3\n5\n"},
        "n,from 1,a.csv 2,a.csv 3,a.csv 4,b.csv",
    ),
    "last": Story(
        {"merge": {"key": "n", "duplicates": "last", "lateness": 1}},
        followed("a.jsonl"),
        {"a.jsonl": '{"n":1,"v":"a"}\n{"n":2,"v":"b"}\n{"n":3,"v":"c"}\n'},
        {"a.jsonl": '{"n":2,"v":"d"}\n{"n":8,"v":"e"}\n{"n":9,"v":"f"}\n'},
        "n,v 1,a 2,d 3,c",
    ),
    "round-robin": Story(
        {"merge": {"strategy": "round-robin"}},
        followed("a.csv", "b.csv"),
        {"a.csv": "n\n1\n3\n5\n", "b.csv": "n\n2\n"},
        {"b.csv": "4\n6\n"},
        "n 1 2 3 4 5 6",
    ),
    "sequence": Story(
        {"merge": {"strategy": "sequence", "key": "n", "window": 3, "drop_key": True}},
        followed("a.csv"),
        {"a.csv": "n,v\n0,a\n1,b\n4,e\n3,d\n"},
        {"a.csv": "2,c\n"},
        "v a b c d e",
    ),
    "diff": Story(
        {"diff": {"key": "n", "sorted": True, "duplicates": "last"}},
        followed("a.csv", "b.csv"),
        {"a.csv": "n,v\n1,a\n2,b\n3,c\n4,d\n", "b.csv": "n,v\n1,a\n2,x\n"},
        {"a.csv": "4,e\n8,z\n9,z\n", "b.csv": "2,b\n4,e\n7,y\n9,z\n"},
        "n,v,flag 1,a,identical 2,b,identical 3,c,deleted 4,e,identical 7,y,new",
    ),
    "diff-of-globs": Story(
        {"diff": {"key": "n", "sorted": True}},
        followed("a-*.csv", "b-*.csv", rename={"nr": "n"}),
        {"a-1.csv": "nr\n1\n2\n3\n", "b-1.csv": "nr\n1\n"},
        {"b-1.csv": "3\n4\n"},
        "n,flag 1,identical 2,deleted 3,identical",
    ),
    "join": Story(
        {"join": {"key": "n", "sorted": True, "how": "outer"}},
        followed("a.csv", "b.csv"),
        {"a.csv": "n,v\n1,a\n2,b\n2,c\n", "b.csv": "n,w\n1,p\n2,q\n3,r\n"},
        {"a.csv": "2,d\n9,z\n", "b.csv": "9,z\n"},
        "n,v,w 1,a,p 2,b,q 2,c,q 2,d,q 3,,r",
    ),
    "split": Story(
        {"split": {"parts": 2, "number": "i"}},
        followed("a.csv"),
        {"a.csv": "v\na\nb\nc\n"},
        {"a.csv": "d\ne\n"},
        "v,i a,0 c,2 e,4 v,i b,1 d,3",
        outputs=[{"path": "out{n}.csv"}],
    ),
    "blocks": Story(
        {"split": {"strategy": "blocks", "size": 2}},
        followed("a.csv"),
        {"a.csv": "v\na\nb\nc\n"},
        {"a.csv": "d\ne\n"},
        "v a b v c d",
        outputs=[{"path": "out{n}.csv"}],
    ),
    "files": Story(
        {"merge": {"key": "n"}, "rejects": "rejects"},
        [*followed("a.csv"), {"path": "b-*.csv"}, {"path": "c.json"}],
        {"a.csv": "n\n4\n", "b-1.csv": "n\n1\n6\n7,bad\n8\n", "b-2.csv": "n\n2\n", "c.json": '[{"n":3},{"n":5}]'},
        {"a.csv": "9\n"},
        "n 1 2 3 4 5 6 8 9",
    ),
    "asof": Story(
        {"join": {"key": "k", "time": "t", "asof": True, "how": "left", "lateness": 2}},
        followed("a.csv", "b.csv"),
        {"a.csv": "k,t\nx,2\nx,9\ny,8\n", "b.csv": "k,t,p\nx,1,a\ny,3,b\nx,7,c\n"},
        {"a.csv": "y,10\nz,30\n", "b.csv": "y,6,d\nz,20,e\nz,40,f\n"},
        "k,t,t_b,p x,2,1,a y,8,6,d x,9,7,c y,10,6,d",
        since=2,
    ),
    "within": Story(
        {"join": {"key": "k", "time": "t", "within": 2, "how": "outer"}},
        followed("a.csv", "b.csv"),
        {"a.csv": "k,t\nx,1\ny,5\nx,9\n", "b.csv": "k,t,p\nx,2,a\nx,8,b\n"},
        {"a.csv": "x,10\nz,30\n", "b.csv": "x,11,c\nz,40,d\n"},
        "k,t,t_b,p x,1,2,a y,5,, x,9,8,b x,10,8,b x,9,11,c x,10,11,c z,30,,",
        since=2,
    ),
    "per": Story(
        {"merge": {"strategy": "sequence", "key": "n", "per": "k"}},
        followed("a.csv"),
        {"a.csv": "k,n\nx,0\ny,1\nx,2\n"},
        {"a.csv": "x,1\ny,0\n"},
        "k,n x,0 x,1 x,2 y,0 y,1",
        since=2,
    ),
    "selections": Story(
        {"merge": {"key": "m", "where": "m != 6", "columns": ["m", "w=upper(v)"]}, "memory": "1K"},
        [*followed("a.csv", rename={"nr": "n"}, columns=["m=n*2", "v"]), *followed("b.csv")],
        {"a.csv": "nr,v\n" + "".join(f"{n},a\n" for n in range(1, 9)), "b.csv": "m,v\n3,b\n"},
        {"b.csv": "99,b\n"},
        "m,w 2,A 3,B 8,A 10,A 12,A 14,A 16,A",
        outputs=[{"path": "out.csv", "where": "m != 4"}],
        since=2,
    ),
    "steps": Story(
        {
            "steps": [
                {"name": "sorted", "inputs": ["b"], "operation": "sort", "key": "n"},
                {
                    "name": "priced",
                    "inputs": ["a", "c"],
                    "operation": "join",
                    "key": "n",
                    "lookup": True,
                    "where": "n != 2",
                },
                {"name": "all", "inputs": ["priced", "sorted"], "operation": "merge", "key": "n"},
            ]
        },
        [*followed("a.csv", name="a"), {"name": "b", "path": "b.csv"}, {"name": "c", "path": "c.csv"}],
        {"a.csv": "n\n1\n2\n4\n", "b.csv": "n,p\n7,s\n3,t\n5,u\n", "c.csv": "n,p\n1,a\n2,b\n4,c\n6,d\n"},
        {"a.csv": "6\n"},
        'n,p 1,a 3,t 4,c 5,u 6,d {"n":1,"p":"a"} {"n":4,"p":"c"} {"n":6,"p":"d"}',
        outputs=[{"path": "out.csv", "input": "all"}, {"path": "out.jsonl", "input": "priced"}],
        since=2,
    ),
    "rolled": Story(
        {"merge": {}},
        followed("a.csv"),
        {"a.csv": "k,v\nx,1\ny,2\nx,3\n"},
        {"a.csv": "y,4\nz,5\n"},
        'k,v x,1 x,3 k,v y,2 y,4 k,v z,5 {"k":"x","v":1} {"k":"y","v":2} '
        '{"k":"x","v":3} {"k":"y","v":4} {"k":"z","v":5}',
        outputs=[{"path": "out-{k}.csv"}, {"path": "out{n}.jsonl", "roll": "2"}],
        since=2,
    ),
    "changes": Story(
        {
            "steps": [
                {"name": "d", "inputs": ["a", "b"], "operation": "diff", "key": "n", "sorted": True},
                {"name": "m", "inputs": ["d", "c"], "operation": "merge", "key": "n"},
            ]
        },
        [*followed("a.csv", name="a"), *followed("b.csv", name="b"), *followed("c.csv", name="c")],
        {"a.csv": "n,v\n5,e\n", "b.csv": "n,v\n1,a\n3,c\n5,e\n", "c.csv": "n\n0\n"},
        {"a.csv": "9,z\n", "b.csv": "6,f\n9,z\n", "c.csv": "8\n"},
        "n,v,flag 0,, 1,a,new 3,c,new 5,e,identical 6,f,new 8,, 1,a 3,c 6,f",
        outputs=[{"path": "out.csv", "input": "m"}, table("t", input="d", write="apply")],
        since=2,
    ),
    "table": Story(  # format 2's own release could not start again from this one
        {"join": {"key": "n", "sorted": True}},
        followed("a.csv", "b.csv"),
        {"a.csv": "n,v\n1,a\n2,b\n3,c\n", "b.csv": "n,w\n1,p\n2,q\n3,r\n"},
        {"a.csv": "4,d\n9,z\n", "b.csv": "4,s\n9,z\n"},
        "n,v,w 1,a,p 2,b,q 3,c,r 4,d,s 1,a,p 2,b,q 3,c,r 4,d,s",
        outputs=[table("t"), {"path": "out.csv"}],
        since=2,
    ),
}
