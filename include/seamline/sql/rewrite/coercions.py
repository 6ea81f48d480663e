"""Spark's rules for mixing and converting types, made explicit where the embedded engine has others."""

import re

from sqlglot import exp

from seamline.sql.dialect import function_name, template
from seamline.sql.rewrite.functions import days_later
from seamline.sql.rewrite.probe import Probe

_MAX_DIGITS = 38
_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}
_FLOATS = ("float", "double")
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.Between, exp.In)
_CAST_FUNCTIONS = ("string", "date", "timestamp", "boolean", *_INTEGER_DIGITS, *_FLOATS)
_ONE_TYPE_FUNCTIONS = ("coalesce", "nvl", "ifnull", "greatest", "least")
_SHORTEST = "CAST(abs(:a) AS STRING)"
_MANTISSA = f"split_part({_SHORTEST}, 'e', 1)"
_DIGITS = f"replace({_MANTISSA}, '.', '')"
_FLOAT_AS_TEXT = f"""
    CASE WHEN isnan(:a) OR :a = 0 OR (abs(:a) >= 0.001D AND abs(:a) < 1e7) THEN CAST(:a AS STRING)
    WHEN {_SHORTEST} = 'inf' THEN replace(CAST(:a AS STRING), 'inf', 'Infinity')
    ELSE if(:a < 0, '-', '')
        || regexp_replace(regexp_replace({_DIGITS}, '^0*(.)(.*?)0*$', '$1.$2'), '[.]$', '.0')
        || 'E' || CAST(
            coalesce(TRY_CAST(split_part({_SHORTEST}, 'e', 2) AS INT), 0) + length(split_part({_MANTISSA}, '.', 1))
            - 1 - length(regexp_extract({_DIGITS}, '^0*', 0)) AS STRING)
    END"""

# Spark rounds the number as it is written, so 1.005 goes up although the nearest double is just below it.
_ROUND_FLOAT = """coalesce(
    CAST(CAST(round(TRY_CAST(CAST(:a AS STRING) AS DECIMAL(38,20)), :b) AS STRING) AS DOUBLE), round(:a, :b))"""


def correct(node: exp.Expr, probe: Probe) -> exp.Expr | None:
    name, arguments = function_name(node), node.expressions
    if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod):
        return _arithmetic(node, probe)
    if name == "try_divide" and len(arguments) == 2:
        node = node.replace(template("(:a / nullif(:b, 0))", a=arguments[0], b=arguments[1]))
        node.this.replace(_arithmetic(node.this, probe) or node.this)
        return None
    if name in _CAST_FUNCTIONS and len(arguments) == 1:
        node = node.replace(template(f"CAST(:a AS {name})", a=arguments[0]))
    if isinstance(node, exp.Cast):
        return _cast(node, probe)
    if name == "to_date" and len(arguments) == 1:
        _text_to_date(arguments[0], probe)
    elif name == "round" and len(arguments) == 2 and probe.type_of(arguments[0]) == "double":
        return template(_ROUND_FLOAT, a=arguments[0], b=arguments[1])
    elif isinstance(node, exp.SetOperation):
        _align_columns(node, probe)
    elif isinstance(node, exp.DPipe) or name in ("concat", "concat_ws"):
        for part in list(node.iter_expressions()):
            _to_text(part, probe)
    elif call := _average_in(node):
        _average(node, call, probe)
    elif isinstance(node, _COMPARISONS) and not node.args.get("query") and not isinstance(node.parent, exp.Pivot):
        _unify(list(node.iter_expressions()), probe, only=("string", "date"))
    else:
        _unify(_alternatives(node), probe)
    return None


def _alternatives(node: exp.Expr) -> list[exp.Expr]:
    """The values that an expression chooses between."""
    if isinstance(node, exp.Case):
        return list(filter(None, (*(case.args["true"] for case in node.args["ifs"]), node.args.get("default"))))
    if function_name(node) == "if":
        return node.expressions[1:]
    return list(node.expressions) if function_name(node) in _ONE_TYPE_FUNCTIONS else []


def _unify(parts: list[exp.Expr], probe: Probe, only: tuple[str, ...] = ()) -> None:
    kinds = [probe.type_of(part) for part in parts]
    if common := _common_type(kinds):
        for part, kind in zip(parts, kinds, strict=True):
            if kind != common and (kind in only or not only):
                _convert(part, common, kind)


def _common_type(kinds: list[str]) -> str | None:
    """Spark's choice, where the engine's may differ."""
    known = set(kinds) - {"void"}
    if len(known) < 2:
        return None
    if known <= {"string", "date", "timestamp"}:
        return "timestamp" if "timestamp" in known else "date"
    numbers = known - {"string"}
    if not all(kind in _FLOATS or _digits(kind) for kind in numbers):
        return None
    if numbers <= _INTEGER_DIGITS.keys():
        return "bigint" if "string" in known else max(numbers, key=_INTEGER_DIGITS.__getitem__)
    if "string" in known or numbers & {*_FLOATS}:
        return "double"
    shapes = [shape for kind in numbers if (shape := _digits(kind))]
    whole = max(precision - scale for precision, scale in shapes)
    scale = min(max(scale for _, scale in shapes), _MAX_DIGITS - whole)
    return f"decimal({whole + scale},{scale})"


def _align_columns(union: exp.SetOperation, probe: Probe) -> None:
    sides = [union.this, union.expression]
    left, right = (probe.fields_of(side) for side in sides)
    if not left or not right or len(left) != len(right):
        return
    common = [_common_type([ours, theirs]) for (_, ours), (_, theirs) in zip(left, right, strict=True)]
    if not any(common):
        return
    inner = [f"_{number}" for number in range(len(left))]
    for side in sides:
        items = (
            exp.alias_(template(f"CAST({column} AS {kind})" if kind else column), name, quoted=True)
            for column, kind, (name, _) in zip(inner, common, left, strict=True)
        )
        renamed = exp.Subquery(
            this=side.copy(), alias=exp.TableAlias(this="_side", columns=[*map(exp.to_identifier, inner)])
        )
        side.replace(exp.select(*items).from_(renamed, copy=False))


def _arithmetic(node: exp.Binary, probe: Probe) -> exp.Expr | None:
    if isinstance(node.right, exp.Interval):
        return _add_days(node, node.right, probe)
    kinds = [probe.type_of(node.left), probe.type_of(node.right)]
    if "string" in kinds and (common := _common_type(kinds)) in ("bigint", "double"):
        _convert(node.left if kinds[0] == "string" else node.right, "double" if isinstance(node, exp.Div) else common)
    elif isinstance(node, exp.Div):
        return _decimal_division(node, kinds)
    elif kinds == ["int", "int"] and not isinstance(node, exp.Mod) and node.find(exp.Column):
        return _checked(node)
    return None


def _checked(node: exp.Binary) -> exp.Expr:
    """The engine wraps round on overflow. Computing in bigint and narrowing again raises, as Spark does."""
    if node.left.meta.get("narrows"):  # Once is enough for a chain such as a + b + c.
        node.left.replace(node.left.this)
    else:
        _convert(node.left, "bigint")
    narrowed = template("CAST(:a AS INT)", a=node)
    narrowed.meta["narrows"] = True
    return narrowed


def _add_days(node: exp.Binary, interval: exp.Interval, probe: Probe) -> exp.Expr | None:
    if not isinstance(node, exp.Add | exp.Sub) or not interval.name.isdecimal():
        return None
    count = exp.Literal.number(int(interval.name) * (-1 if isinstance(node, exp.Sub) else 1))
    later = days_later(node.left, count, interval.text("unit").upper().removesuffix("S"))
    return later if later and probe.type_of(node.left) == "timestamp" else None


def _decimal_division(node: exp.Div, kinds: list[str]) -> exp.Expr | None:
    """The engine keeps four more places than the dividend has, and cuts off the rest; Spark keeps more, and rounds."""
    top, bottom = (
        (len(part.name), 0) if isinstance(part, exp.Literal) and part.is_int else _digits(kind)
        for part, kind in zip((node.left, node.right), kinds, strict=True)
    )
    if not top or not bottom or not any(kind.startswith("decimal") for kind in kinds):
        return None
    whole, scale = top[0] - top[1] + bottom[1], max(6, top[1] + bottom[0] + 1)
    if whole + scale > _MAX_DIGITS:
        scale = max(_MAX_DIGITS - whole, 6)
    quotient = f"CAST(:a AS DECIMAL({_MAX_DIGITS},{max(scale - 3, top[1])})) / CAST(:b AS DECIMAL{bottom})"
    precision = min(whole + scale, _MAX_DIGITS)
    return template(f"CAST({quotient} AS DECIMAL({precision},{scale}))", a=node.left, b=node.right)


def _average_in(node: exp.Expr) -> exp.Expr | None:
    """The call, if the node is a whole average, with any FILTER and OVER."""
    if isinstance(node.parent, exp.Filter | exp.Window) and node.arg_key == "this":
        return None
    while isinstance(node, exp.Filter | exp.Window):
        node = node.this
    return node if function_name(node) in ("avg", "mean") and len(node.expressions) == 1 else None


def _average(whole: exp.Expr, call: exp.Expr, probe: Probe) -> None:
    """The engine cannot average text, and cuts off the average of decimals where Spark rounds it."""
    argument = call.expressions[0]
    value = argument.expressions[0] if isinstance(argument, exp.Distinct) else argument
    kind = probe.type_of(value)
    if kind == "string":
        _convert(value, "double")
    elif kind.startswith("decimal") and (shape := _digits(kind)) and shape[1] < 30:
        _convert(value, f"decimal({min(shape[0] + 1, _MAX_DIGITS)},{shape[1] + 1})")
        _convert(whole, f"decimal({min(shape[0] + 4, _MAX_DIGITS)},{shape[1] + 4})")


def _cast(cast: exp.Cast, probe: Probe) -> exp.Expr | None:
    if cast.to.is_type(*exp.DataType.TEXT_TYPES):
        _to_text(cast.this, probe)
    elif cast.to.is_type("timestampntz") and probe.type_of(cast.this) == "timestamp":
        cast.set("this", template("from_utc_timestamp(:a, current_timezone())", a=cast.this))
    elif cast.to.is_type("date"):
        _text_to_date(cast.this, probe)
    elif cast.to.is_type(*exp.DataType.NUMERIC_TYPES) and probe.type_of(cast.this) == "string":
        cast.set("this", template("btrim(:a)", a=cast.this))
    return None


def _text_to_date(part: exp.Expr, probe: Probe) -> None:
    """Spark ignores spaces round a date, and any time after it."""
    if probe.type_of(part) == "string" and not re.fullmatch(r"[\d-]+", part.name if part.is_string else ""):
        part.replace(template(r"regexp_replace(btrim(:a), '(\\d-\\d+-\\d+)[T ].*', '$1')", a=part))


def _to_text(part: exp.Expr, probe: Probe) -> None:
    kind = "string" if isinstance(part, exp.DPipe) else probe.type_of(part)
    if kind in _FLOATS:
        part.replace(template(_FLOAT_AS_TEXT, a=part))
    elif kind.startswith("timestamp"):
        _convert(part, "string")


def _convert(part: exp.Expr, kind: str, was: str = "") -> None:
    part.replace(template(f"CAST({'btrim(:a)' if was == 'string' else ':a'} AS {kind})", a=part))


def _digits(kind: str) -> tuple[int, int] | None:
    """The precision and scale of an exact number."""
    if match := re.fullmatch(r"decimal\((\d+),(\d+)\)", kind):
        return int(match[1]), int(match[2])
    return (_INTEGER_DIGITS[kind], 0) if kind in _INTEGER_DIGITS else None
