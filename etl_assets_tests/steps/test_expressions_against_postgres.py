"""Random expressions give what a real Postgres gives, and fail on the same rows.

A template's second form spells out, for Postgres, a difference that docs/expressions.md lists.
"""

import datetime as dt
import random
import re
from decimal import Decimal as D

import polars as pl
import psycopg
import pytest

from etl_assets.columns.column import Spelling
from etl_assets.columns.expression import Scope, evaluate, evaluate_groups
from etl_assets.core.dtypes import TIMESTAMP

ZONE = "America/New_York"
SCOPE = Scope("a.csv", dt.datetime(2026, 1, 1, tzinfo=dt.UTC), Spelling(timezone=ZONE))
# Around both clock changes, a leap day, and the turn of a year.
INSTANTS = "2026-03-07T07:30 2026-03-08T07:00 2026-10-31T05:30 2026-11-01T05:30 2026-11-01T06:30 2024-02-29T23:59:59.5"
INSTANTS += " 2027-01-01T02:00"
DAYS = "2026-01-31 2026-03-08 2026-11-01 2024-02-29 2021-01-03 1969-12-31"
TEXTS = ["", "a", "Hello wörld", " a b ", "50%", "a_b", "a\\b", "12", "-7", "a,b,,c", "l", "%l%", "a\nb", "a\\_b", ".*"]
KINDS = {
    "I": ("bigint", pl.Int64, [0, 1, -1, 2, 7, -7, 25_400, 2**31, 2**62, 2**63 - 1, -(2**63)]),
    "N": ("bigint", pl.Int64, [0, 1, -1, 2, 3, -3, 12, 40]),
    "M": (
        "numeric",
        pl.Decimal(38, 3),
        [D(n) / 1000 for n in (0, 5, -5, 1250, -2500, 3000, 2675, -999999)],
    ),
    "F": ("float8", pl.Float64, [0.0, 0.25, -1.5, 2.0, 1234.5, -0.001]),
    "S": ("text", pl.String, TEXTS),
    "B": ("boolean", pl.Boolean, [True, False]),
    "D": ("date", pl.Date, [*map(dt.date.fromisoformat, DAYS.split())]),
    "T": ("timestamptz", TIMESTAMP, [dt.datetime.fromisoformat(f"{text}Z") for text in INSTANTS.split()]),
}
TEMPLATES = {
    "I": """I + I; I - I; I * I; -I; abs(I); I % I; I // I => I / I; coalesce(I, I); nullif(I, I); greatest(I, I)
        case when B then I else I end; case N when 1 then I when 2 then I end; cast(S as bigint); I & I; I | I
        cast(I as int) => cast(I as int)::bigint; cast(M as bigint) => trunc(M)::bigint; D - D => (D - D)::bigint
        pow(N, 3) => (N::numeric ^ 3)::bigint; extract(doy from T) => extract(doy from T)::bigint""",
    "N": """length(S) => length(S)::bigint; strpos(S, S) => strpos(S, S)::bigint; least(N, N)
        extract(hour from T) => extract(hour from T)::bigint; extract(dow from D) => extract(dow from D)::bigint
        extract(week from T) => extract(week from T)::bigint; second(T) => floor(extract(second from T))::bigint""",
    "M": """M + M; M - N; M * N; round(M * M, 3); round(M / M, 4); round(M * (1 / M), 2); round(M, 1); round(M, -1)
        trunc(M, 2); ceil(M); floor(M); sign(M); abs(M); M % M; div(M, M); coalesce(M, N); cast(M as decimal(4, 1))
        cast(F as decimal(9, 2)); round(N / M / M, 5); case when M = 0 then 0 else round(M / M, 2) end""",
    "F": """F + F; F * M; F / F; sqrt(F); ln(F); N / N => N::float8 / N; abs(F); floor(F); cast(M as float); atan(F)
        cbrt(F); sin(F); cos(F); tan(F); asin(F); acos(F); sind(F); cosd(F); atand(F); atan2(F, F); log(F); degrees(F)
        extract(epoch from T - T) => extract(epoch from T - T)::float8""",
    "S": """S || S; S || I; concat(S, N, S); concat_ws('-', S, S); ltrim(S, S); rtrim(S, 'b ')
        trim(S) => btrim(S, ' ' || chr(10)); to_char(D, 'Dy DD-MON-YY month FMDay am')
        left(S, N) => left(S, N::int); right(S, N) => right(S, N::int); substr(S, N) => substr(S, N::int)
        substr(S, N, N) => substr(S, N::int, N::int); substr('abcdef', N, 2) => substr('abcdef', N::int, 2)
        split_part(S, S, N) => split_part(S, S, N::int); lpad(S, N, '0') => lpad(S, N::int, '0'); replace(S, S, S)
        repeat(S, N) => repeat(S, N::int); reverse(S); cast(D as text); to_char(T, 'YYYY-MM-DD HH24:MI Mon FMDD')
        regexp_replace(S, '(l+)|a', '<\\1$>', 'g'); regexp_replace(S, 'l', '\\&\\&'); regexp_substr(S, '[a-z]+')""",
    "B": """I < I; M = N; M >= F; S = S; S < S; D <= T; T > '2026-03-08 03:00'; not B; B and B; B or B; I is null
        B is not true; I is distinct from I; N between N and N; D not between '2024-02-29' and D; N in (1, 2, null)
        S not in ('a', 'l'); M in (1.25, 3); N in (N, 3); S like s2; S like 'a\\_%'; S not like '%!%' escape '!'
        S ilike 'h_LL%'; S ~ '^a.'  => S ~ '(?p)^a.'; S !~* 'HELLO'; starts_with(S, S); T - T > interval '1 day'""",
    "D": """cast(T as date); D + N => D + N::int; D - interval '1 month' => (D - interval '1 month')::date
        D + N * interval '1 year 1 day' => (D + N * interval '1 year 1 day')::date; coalesce(D, '2000-01-01')
        date_trunc('week', D) => date_trunc('week', D)::date
        make_date(2026, N, N) => make_date(2026, N::int, N::int)""",
    "T": """T + interval '1 day'; T - interval '1 month 2 hours'; T + N * interval '30 minutes'; greatest(T, D)
        D + interval '12 hours' => D::timestamptz + interval '12 hours'; cast(D as timestamp) => cast(D as timestamptz)
        coalesce(T, '2000-01-01'); date_trunc('day', T); date_trunc('hour', T); date_trunc('quarter', T)
        T + coalesce(case when B then N * interval '1 month' end, interval '1 day')""",
}
AGGREGATES = """count(*); count(S); count(distinct N); sum(N); sum(M); sum(F); avg(M); avg(I); min(S); max(T)
    bool_and(B); round(sum(M), 2); sum(M) filter (where B); sum(M * N) / count(*); sum(distinct N); stddev(F)
    bool_or(B)
    string_agg(s1, ',' order by n1 desc, id); percentile_disc(0.3) within group (order by M); covar_samp(F, F)
    percentile_cont(0.3) within group (order by f1 desc); sum(I) => sum(I)::bigint; sum(N / N) => sum(N::float8 / N)"""
SLOT = re.compile(rf"(?<![\w'])[{''.join(KINDS)}](?![\w'])")


def forms(templates):
    return [[form.strip() for form in template.split("=>")] for template in re.split("[;\n]", templates)]


def filled(template, rng, depth):
    """Our text and Postgres's, with the same random operands."""
    operands = [operand(kind, rng, depth) for kind in SLOT.findall(template[0])]

    def fill(form, side):
        remaining = iter(operands)
        return SLOT.sub(lambda _: next(remaining)[side], form)

    return fill(template[0], 0), fill(template[-1], 1)


def operand(kind, rng, depth):
    if not depth or rng.random() < 0.3:
        return [f"{kind.lower()}{rng.randint(1, 2)}"] * 2
    return [f"({text})" for text in filled(rng.choice(forms(TEMPLATES[kind])), rng, depth - 1)]


@pytest.fixture(scope="module")
def rows():
    rng = random.Random(1)
    columns = [
        pl.Series(f"{kind.lower()}{copy}", rng.choices([*values, None], k=60), dtype)
        for kind, (_, dtype, values) in KINDS.items()
        for copy in (1, 2)
    ]
    return pl.DataFrame(columns).with_row_index("id").with_columns(k=pl.col("id") % 20)


@pytest.fixture(scope="module")
def ask(postgres_server, rows):
    """Postgres's answer for each value of a key, as text, or "fault"."""
    columns = ", ".join(f"{name} {KINDS.get(name[0].upper(), KINDS['I'])[0]}" for name in rows.columns)
    with psycopg.connect(postgres_server.new_database(), autocommit=True) as database:
        database.execute(f"set timezone = '{ZONE}'; create table t ({columns})")
        database.cursor().executemany(f"insert into t values ({', '.join(['%s'] * rows.width)})", rows.rows())
        database.execute("""create function answer(query text) returns text language plpgsql as $$
            declare result text; begin execute query into result; return result;
            exception when data_exception then return 'fault'; end $$""")

        def answers(expression, key):
            query = f"select answer(%s || {key}) from t group by {key} order by {key}"
            return [text for (text,) in database.execute(query, [f"select ({expression})::text from t where {key} = "])]

        yield answers


def agrees(value, fault, answer):
    if fault or answer in ("fault", None) or value is None:
        return answer == "fault" if fault else value is answer
    if isinstance(value, float):
        return value == pytest.approx(float(answer), rel=1e-9, abs=1e-12)
    if isinstance(value, dt.date):
        return value == type(value).fromisoformat(answer)
    if isinstance(value, D):
        return abs(value - D(answer)) < D("1e-12")
    return answer == (str(value).lower() if isinstance(value, bool) else str(value))


def differences(result, answers):
    pairs = enumerate(zip(result.rows(), answers, strict=True))
    return [(at, ours, answer) for at, (ours, answer) in pairs if not agrees(*ours, answer)]


@pytest.mark.parametrize("kind", TEMPLATES)
def test_expressions_agree(kind, rows, ask):
    rng, wrong = random.Random(kind), {}
    for template in forms(TEMPLATES[kind]):
        for depth in (0, 1, 2):
            ours, theirs = filled(template, rng, depth)
            wrong[ours] = differences(evaluate(ours, rows, SCOPE), ask(theirs, "id"))[:2]
    assert {text: found for text, found in wrong.items() if found} == {}


def test_aggregates_agree(rows, ask):
    rng = random.Random(1)
    texts = dict(filled(template, rng, 0) for template in forms(AGGREGATES) * 2)
    _, results = evaluate_groups({text: text for text in texts}, rows.lazy(), ["k"], SCOPE)
    wrong = {ours: differences(results[ours], ask(theirs, "k"))[:2] for ours, theirs in texts.items()}
    assert {text: found for text, found in wrong.items() if found} == {}
