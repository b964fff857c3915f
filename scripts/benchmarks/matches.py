"""Matches beside our own join and sort, and a diff of two databases beside a command for each table."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.job import STREAMMERGE, Contender, Data, Job, ours
from benchmarks.tpch import LINES

_CHARGE = "'charge=l_extendedprice * (1 - l_discount) * (1 + l_tax)'"
# A payment's partner was made with the same id.
_AS_MADE = "awk -F, 'NR > 1 && $1 != $5 { exit 1 }' out.csv"


def jobs(data: Data) -> Iterator[Job]:
    tpch, payments, shops = data.set("tpch", LINES), data.set("payments", 1_000_000), data.set("shops", 200)
    orders, lines = map(shlex.quote, tpch.paths("orders.csv", "lineitem.csv"))
    bank, books = map(shlex.quote, payments.paths("bank.csv", "books.csv"))
    keys = f"{orders} {lines} --key-a o_orderkey --key-b l_orderkey -o out.csv"
    summed = f"match {keys} --amount-a o_totalprice --amount-b charge --sum b --tolerance 0.15 --exit-code"
    summed += f" --for {lines} -c '*' -c {_CHARGE}"
    crowded = f"match {bank} {books} --amount amount --time at --within 3d --exit-code -o out.csv"
    sort = f"sort {bank} {books} -k amount,at -o out.csv"
    for name, dataset, command, check, peer, ratio in (
        ("TPC-H lines summed against their orders", tpch, summed, "", ours(f"join {keys}", "join"), 3),
        ("a million payments of 100 amounts", payments, crowded, _AS_MADE, ours(sort, "sort"), 5),
    ):
        usual, little = (replace(ours(each), afterwards=check) for each in (command, f"{command} --memory 128M"))
        yield Job(f"match, {name}", [usual, peer], [dataset], "out.csv", None, [peer.name], ratio)
        yield Job(f"--memory 128M, match, {name}", [little], [dataset], most_megabytes=284)
    old, new = map(shlex.quote, shops.paths("old.db", "new.db"))
    each = f"for n in $(seq {shops.count}); do {STREAMMERGE} diff {old}#t$n {new}#t$n -o out.csv; done"
    contenders = [ours(f"diff {old} {new} -o out.csv"), Contender("a command for each", each)]
    yield Job("diff of 200 tables", contenders, [shops], "out.csv", None, [contenders[1].name], 0.1, large=True)
