"""Parses SQL text into a small tree in which every operator and function is a call by name."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar

from sqlglot import exp, parser, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import TokenType

from etl_assets.columns.sql import NOW, TODAY
from etl_assets.columns.sql.program import DIGITS


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Literal:
    value: str | int | float | Decimal | bool | None


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple["Node", ...]
    distinct: bool = False
    where: "Node | None" = None
    order: tuple[tuple["Node", bool, bool], ...] = ()
    """Each sort key, whether it descends, and whether nulls come last."""


Node = Name | Literal | Call

OTHER_ROWS = "it depends on other rows. Window and aggregate functions cannot be used here."
_WORDS = """all and any array as asc between case desc distinct else end escape false filter for from ilike in
    interval is like not null or over regexp rlike then true when where xor"""
_OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
    exp.DPipe: "||",
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "<=>",
    exp.And: "and",
    exp.Or: "or",
    exp.Xor: "xor",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.Like: "like",
    exp.ILike: "ilike",
    exp.RegexpLike: "~",
    exp.RegexpILike: "~*",
    exp.StartsWith: "^@",
}
_RUN = {"current_timestamp": Name(NOW), "localtimestamp": Name(NOW), "current_date": Name(TODAY)}
_CLOCK: dict[str, Node] = _RUN | dict.fromkeys(("current_time", "localtime"), Call("time", (Name(NOW),)))


class _Expressions(Dialect):
    """A SQL dialect that leaves function calls as written. sqlglot's own rewrite each into a class."""

    NULL_ORDERING = "nulls_are_large"

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]
        BYTE_STRINGS: ClassVar = [("e'", "'"), ("E'", "'")]
        BYTE_STRING_ESCAPES: ClassVar = ["'", "\\"]
        # The words of whole statements are left out, so that a column can be called "values" or "table".
        KEYWORDS: ClassVar = {
            word: token
            for word, token in tokens.Tokenizer.KEYWORDS.items()
            if not word.isidentifier() or word.lower() in _WORDS.split() or token in parser.Parser.TYPE_TOKENS
        } | {"~": TokenType.RLIKE, "//": TokenType.DIV, "^@": TokenType.CARET_AT, "INT8": TokenType.BIGINT}

    class Parser(parser.Parser):
        __slots__ = ()
        FUNCTIONS: ClassVar = {}
        LAMBDAS: ClassVar = {}
        EXTRACT_FUNCTIONS: ClassVar = {}
        TYPE_LITERAL_PARSERS: ClassVar = {}
        FUNCTION_PARSERS: ClassVar = {
            name: parser.Parser.FUNCTION_PARSERS[name]
            for name in ("CAST", "TRY_CAST", "SAFE_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "NORMALIZE")
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar = {
            name: parser.Parser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("CASE", "ANY")
        }
        EQUALITY: ClassVar = {**parser.Parser.EQUALITY, tokens.Tokenizer.KEYWORDS["<=>"]: exp.NullSafeEQ}
        DISJUNCTION: ClassVar = {**parser.Parser.DISJUNCTION, TokenType.XOR: exp.Xor}
        COLUMN_OPERATORS: ClassVar = {
            **parser.Parser.COLUMN_OPERATORS,
            TokenType.ARROW: lambda _, this, key: exp.Anonymous(this="->", expressions=[this, key]),
            TokenType.DARROW: lambda _, this, key: exp.Anonymous(this="->>", expressions=[this, key]),
        }

    def parser(self, **options: Any) -> parser.Parser:
        """Make the parser by changing a plain one's class.

        dagster-dbt installs a compiled sqlglot, which cannot instantiate a subclass of its parser, but does use its
        tables.
        """
        made = parser.Parser(dialect=self, **options)
        made.__class__ = self.Parser
        return made


def read(text: str) -> Node:
    """The tree of one expression. Raises ValueError for any other text."""
    try:
        trees = _Expressions().parse_into(exp.Expr, text)
    except TokenError:
        raise ValueError("a quote or a comment is not closed.") from None
    except ParseError as error:
        if text.count("(") > text.count(")"):
            advice = "Within {...}, put an expression that holds a comma in quotes."
            raise ValueError(f"a bracket is not closed. {advice}") from None
        advice = "A column with the name of a SQL word goes in double quotes."
        raise ValueError(f'it cannot be read at "{error.errors[0]["highlight"]}". {advice}') from None
    if len(trees) != 1 or trees[0] is None or isinstance(trees[0], (exp.Alias, exp.Star, exp.Tuple)):
        raise ValueError("it is not one value. Write a name that has spaces in double quotes.")
    return _node(trees[0])


def _call(name: str, *parts: Any) -> Call:
    return Call(name, tuple(part if isinstance(part, Node) else _node(part) for part in parts if part is not None))


def _node(tree: exp.Expr) -> Node:
    node = _value(tree) or _predicate(tree) or _function(tree)
    if node is None:
        raise ValueError(f'"{tree.sql()}" is not supported.')
    return _call("not", node) if tree.args.get("negate") else node


def _value(tree: exp.Expr) -> Node | None:
    match tree:
        case exp.Paren():
            return _node(tree.this)
        case exp.Column() if not tree.is_star:
            name = ".".join(part.name for part in tree.parts)
            return Name(name) if tree.this.quoted else _CLOCK.get(name.lower(), Name(name))
        case exp.Null() | exp.Boolean():
            return Literal(tree.to_py())
        case exp.Literal() if tree.is_number:
            return Literal(_number(tree.name))
        case exp.Neg() if isinstance(tree.this, exp.Literal) and tree.this.is_number:
            return Literal(_number(f"-{tree.this.name}"))
        case exp.Literal() | exp.ByteString() | exp.Var():
            return Literal(tree.name)
        case exp.Interval() if tree.this.is_string:
            return _call("interval", Literal(f"{tree.this.name} {tree.text('unit')}"))
        case exp.Interval():
            return _call("*", tree.this, _call("interval", Literal(f"1 {tree.text('unit')}")))
        case exp.Array():
            return _call("array", *tree.expressions)
    return None


def _number(text: str) -> int | float | Decimal:
    if re.fullmatch(r"-?\d+", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    if "e" in text.lower():
        return float(text)
    if len(re.sub(r"\D", "", text)) > DIGITS:
        raise ValueError(f"a number has more than {DIGITS} digits.")
    return Decimal(text)


def _predicate(tree: exp.Expr) -> Node | None:
    this, other, parts = tree.this, tree.args.get("expression"), tree.args
    match tree:
        case exp.EQ() if isinstance(other, exp.Any):
            return _call("array_contains", other.this, this)
        case exp.Is() if isinstance(other, (exp.Null, exp.Boolean)):
            return _call("<=>", this, other)
        case exp.NullSafeNEQ():
            return _call("not", _call("<=>", this, other))
        case exp.Not():
            return _call("not", this)
        case exp.Between() if not parts.get("symmetric"):
            return _call("and", _call(">=", this, parts["low"]), _call("<=", this, parts["high"]))
        case exp.In() if tree.expressions:
            return _call("in", this, *tree.expressions)
        case exp.Escape() if isinstance(this, (exp.Like, exp.ILike)):
            like = _call(_OPERATORS[type(this)], this.this, this.expression, other)
            return _call("not", like) if this.args.get("negate") else like
    return None


def _function(tree: exp.Expr) -> Node | None:
    this, other, parts = tree.this, tree.args.get("expression"), tree.args
    match tree:
        case _ if type(tree) in _OPERATORS:
            return _call(_OPERATORS[type(tree)], this, other)
        case exp.Neg():
            return _call("*", this, Literal(-1))
        case exp.Case():
            branches = [
                (_call("=", this, branch.this) if this else branch.this, branch.args["true"]) for branch in parts["ifs"]
            ]
            return _call("case", *(part for branch in branches for part in branch), parts.get("default"))
        case exp.Cast():
            name = "try_cast" if isinstance(tree, exp.TryCast) else "cast"
            kind = tree.to.text("kind") or tree.to.this.name
            return _call(name, this, Literal(kind.lower()), *(size.this for size in tree.to.expressions))
        case exp.Extract():
            return _call("extract", Literal(this.name), other)
        case exp.StrPosition():
            return _call("strpos", this, parts["substr"], parts.get("position"))
        case exp.Substring():
            return _call("substring", this, parts.get("start"), parts.get("length"))
        case exp.Trim():
            return _call(
                {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(parts.get("position") or "", "trim"), this, other
            )
        case exp.Normalize():
            return _call("normalize", this, parts.get("form") or None)
        case exp.Bracket():
            return _call("array_get", this, *tree.expressions)
        case exp.Anonymous() if not tree.expressions and tree.name.lower() in (*_CLOCK, "now"):
            return _CLOCK.get(tree.name.lower(), Name(NOW))
        case exp.Anonymous():
            return _with_clauses(tree)
        case exp.Filter() if other and isinstance(call := _node(this), Call):
            return replace(call, where=_node(other.this))
        case exp.WithinGroup() if other and isinstance(call := _node(this), Call):
            ordered = replace(call, order=_order(other))
            if call.name.startswith("percentile"):
                return replace(ordered, arguments=(ordered.order[0][0], *call.arguments))
            return ordered
        case exp.Window():
            raise ValueError(OTHER_ROWS)
    return None


def _with_clauses(tree: exp.Anonymous) -> Call:
    """A call whose arguments may start with DISTINCT and end with ORDER BY. The star of count(*) is no argument."""
    arguments, order = [part for part in tree.expressions if not isinstance(part, exp.Star)], None
    if arguments and isinstance(arguments[-1], exp.Order):
        order, arguments[-1] = arguments[-1], arguments[-1].this
    if distinct := bool(arguments) and isinstance(arguments[0], exp.Distinct):
        arguments[:1] = arguments[0].expressions
    return replace(_call(tree.name.lower(), *arguments), distinct=distinct, order=_order(order) if order else ())


def _order(order: exp.Expr) -> tuple[tuple[Node, bool, bool], ...]:
    return tuple(
        (_node(key.this), bool(key.args.get("desc")), not key.args["nulls_first"]) for key in order.expressions
    )
