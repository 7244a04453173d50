"""The constructs of SQL that are understood, by the names of sqlglot's classes.

Whatever is not listed is unknown, and so is whatever a later sqlglot adds. Before you list one,
check that it reads nothing but its arguments, or teach `columns/` what else it reads.
"""

from typing import Any


def _with_arguments(text: str) -> dict[str, frozenset[str]]:
    entries = (entry.partition(":") for entry in text.split(";"))
    return {name: frozenset(own.split()) for names, _, own in entries for name in names.split()}


# These decide which columns a query has, so an unknown argument leaves nothing known of it.
_SHAPES = _with_arguments(
    """Select: with_ kind expressions distinct from_ laterals joins connect where group having
        qualify windows order limit offset locks sample;
    Union Except Intersect: with_ this expression distinct by_name order limit offset;
    Subquery: with_ this alias joins pivots order limit offset sample;
    With: expressions recursive; CTE: this alias materialized; From: this;
    Join: this on side kind using method match_condition directed pivots;
    Table: this db catalog alias joins pivots sample version when only ordinality rows_from;
    TableAlias: this columns; TableFromRows: this alias joins pivots sample;
    Lateral: this view outer alias cross_apply ordinality; Values: expressions alias;
    Pivot: with_ this alias expressions fields unpivot using group columns include_nulls into
        default_on_null identify_pivot_strings prefixed_pivot_columns pivot_column_naming
        value_columns_first;
    Star: except_ replace rename ilike"""
)
_EXPRESSIONS = _with_arguments(
    """All Any BitString BitwiseNot Boolean Having IgnoreNulls National Neg Not Null Paren PivotAny
        PositionalColumn Qualify RawString RespectNulls Var Variadic Where JSONPathRoot
        JSONPathSubscript JSONPathRecursive JSONPathWildcard: this;
    Add Adjacent DataTypeParam Distance Dot EQ Escape ExtendsLeft
        ExtendsRight Filter Glob GT GTE IntDiv IntervalSpan JSONKeyValue Kwarg LT LTE Mod Mul NEQ
        NullSafeEQ NullSafeNEQ Overlaps Parameter PropertyEQ SimilarTo Sub WithinGroup:
        this expression;
    Cube GroupingSets JSONPath JSONPathUnion Rollup Tuple: expressions;
    Order UnpivotColumns: this expressions; Alias PivotAlias: this alias;
    AtTimeZone FromTimeZone: this zone; Like ILike Is: this expression negate;
    BitwiseLeftShift BitwiseRightShift: this expression requires_int128;
    BitwiseAnd BitwiseOr BitwiseXor: this expression padside; JSON: this with_ unique;
    Between: this low high symmetric; ByteString: this is_bytes;
    Bracket: this expressions offset safe returns_list_for_maps json_access;
    Column: this table db catalog; ColumnDef: this kind;
    Comprehension: this expression position iterator condition;
    DataType: this expressions nested values kind nullable; Distinct: expressions on;
    Div: this expression typed safe; DPipe: this expression safe;
    Fetch: direction count limit_options; Group: expressions grouping_sets cube rollup all;
    HavingMax: this expression max; HexString: this is_integer; HistoricalData Version:
        this kind expression;
    Identifier JSONPathKey: this quoted; In: this expressions query unnest field;
    Interval: this unit; JSONPathSlice: start end step; Lambda: this expressions colon;
    Limit: this expression offset limit_options; LimitOptions: percent rows with_ties;
    Literal: this is_string; ObjectIdentifier PseudoType: this; Offset: this expression;
    Operator: this operator expression; Ordered: this desc nulls_first;
    Placeholder SessionParameter: this kind; Slice: this expression step;
    TableSample: method percent rows size seed; UnicodeString: this escape;
    Window: this partition_by order spec alias over;
    WindowSpec: kind start start_side end end_side exclude"""
)
# All the arguments of a function are read in the same way, so they need no list.
_FUNCTIONS = frozenset(
    """
    Abs Acos Acosh AddMonths And Anonymous AnonymousAggFunc AnyValue ApproxDistinct
    ApproxPercentileAccumulate ApproxPercentileCombine ApproxPercentileEstimate ApproxQuantile
    ApproxQuantiles ApproxTopK ApproxTopKAccumulate ApproxTopKCombine ApproxTopKEstimate
    ApproxTopSum ApproximateSimilarity ArgMax ArgMin Array ArrayAgg ArrayAll ArrayAny
    ArrayAppend ArrayCompact ArrayConcat ArrayConcatAgg ArrayConstructCompact ArrayContainedBy
    ArrayContains ArrayContainsAll ArrayDistinct ArrayExcept ArrayFilter ArrayFirst ArrayInsert
    ArrayIntersect ArrayLast ArrayMax ArrayMin ArrayOverlaps ArrayPosition ArrayPrepend
    ArrayRemove ArrayRemoveAt ArrayReverse ArraySize ArraySlice ArraySort ArraySum ArrayToString
    ArrayUnionAgg ArrayUniqueAgg ArraysZip Ascii Asin Asinh Atan Atan2 Atanh Avg
    Base64DecodeBinary Base64DecodeString Base64Encode BitLength BitmapBitPosition
    BitmapBucketNumber BitmapConstructAgg BitmapCount BitmapOrAgg BitwiseAndAgg BitwiseCount
    BitwiseOrAgg BitwiseXorAgg Booland Boolnot Boolor BoolxorAgg ByteLength Case Cast
    CastToStrType Cbrt Ceil CheckJson CheckXml Chr CityHash64 Coalesce CodePointsToBytes
    CodePointsToString Collate Collation Columns Compress Concat ConcatWs Contains Convert
    ConvertTimezone ConvertToCharset Corr Cos Cosh CosineDistance Cot Coth Count CountIf
    CovarPop CovarSamp Csc Csch CumeDist CurrentAccount CurrentAccountName CurrentAvailableRoles
    CurrentCatalog CurrentClient CurrentDatabase CurrentDate CurrentDatetime CurrentIpAddress
    CurrentOrganizationName CurrentOrganizationUser CurrentRegion CurrentRole CurrentRoleType
    CurrentSchema CurrentSchemas CurrentSecondaryRoles CurrentSession CurrentStatement
    CurrentTime CurrentTimestamp CurrentTimestampLTZ CurrentTimezone CurrentTransaction
    CurrentUser CurrentUserId CurrentVersion CurrentWarehouse Date DateAdd DateBin DateDiff
    DateFromParts DateFromUnixDate DateStrToDate DateSub DateToDateStr DateToDi DateTrunc
    Datetime DatetimeAdd DatetimeDiff DatetimeSub DatetimeTrunc Day DayOfMonth DayOfWeek
    DayOfWeekIso DayOfYear Dayname Decode DecodeCase DecompressBinary DecompressString Decrypt
    DecryptRaw Degrees DenseRank DiToDate DotProduct DynamicIdentifier Elt Encode Encrypt
    EncryptRaw EndsWith EqualNull EuclideanDistance Exists Exp Explode ExplodingGenerateSeries
    Extract Factorial FarmFingerprint First FirstValue Flatten Float64 Floor Format FromBase
    FromBase32 FromBase64 FromISO8601Date FromISO8601Timestamp FromISO8601TimestampNanos
    FromJson GenerateDateArray GenerateSeries GenerateTimestampArray Generator GetExtract
    GetIgnoreCase Getbit Greatest GroupConcat Grouping GroupingId HashAgg Hex HexDecodeString
    Hll Host Hour If Initcap Inline Int64 IsArray IsAscii IsInf IsNan IsNullValue JSONArray
    JSONArrayAgg JSONArrayAppend JSONArrayContains JSONArrayInsert JSONBContains
    JSONBContainsAllTopKeys JSONBContainsAnyTopKeys JSONBContainsTopKey JSONBDeleteAtPath
    JSONBExists JSONBExtract JSONBExtractScalar JSONBObjectAgg JSONBPathExists JSONBool JSONCast
    JSONExists JSONExtract JSONExtractArray JSONExtractScalar JSONFormat JSONKeys
    JSONKeysAtDepth JSONObject JSONObjectAgg JSONRemove JSONSet JSONStripNulls JSONType
    JSONValueArray JarowinklerSimilarity JustifyDays JustifyHours JustifyInterval Kurtosis Lag
    Last LastDay LastValue LaxBool LaxFloat64 LaxInt64 LaxString Lead Least Left Length
    Levenshtein List Ln Localtime Localtimestamp Log LogicalAnd LogicalOr Lower LowerHex MD5
    MD5Digest MD5NumberLower64 MD5NumberUpper64 MakeInterval ManhattanDistance Map MapCat
    MapContainsKey MapDelete MapFromEntries MapInsert MapKeys MapPick MapSize Max Median Min
    Minhash MinhashCombine Minute Mode Month Monthname MonthsBetween Nanvl Negative NetFunc
    NextDay NextValueFor Normal Normalize NthValue Ntile Nullif NumberToStr Nvl2 ObjectAgg
    ObjectInsert Or Overlay Pad ParseBignumeric ParseDatetime ParseIp ParseJSON ParseNumeric
    ParseTime ParseUrl PercentRank PercentileCont PercentileDisc Pi Posexplode PosexplodeOuter
    Pow PreviousDay Quantile Quarter Radians Rand Randn Randstr RangeBucket Rank ReadCSV
    ReadParquet Reduce RegDomain RegexpCount RegexpExtract RegexpExtractAll RegexpFullMatch
    RegexpILike RegexpInstr RegexpLike RegexpReplace RegexpSplit RegexpSubstr RegrAvgx RegrAvgy
    RegrCount RegrIntercept RegrR2 RegrSlope RegrSxx RegrSxy RegrSyy RegrValx RegrValy Repeat
    Replace Reverse Right Rint Round RowNumber RtrimmedLength SHA SHA1Digest SHA2 SHA2Digest
    SafeAdd SafeConvertBytesToString SafeDivide SafeFunc SafeMultiply SafeNegate SafeSubtract
    Sec Sech Second Seq1 Seq2 Seq4 Seq8 SessionUser Shuffle Sign Sin Sinh Skewness SortArray
    Soundex SoundexP123 Space Split SplitPart SplitToTable Sqrt StDistance StPoint StandardHash
    StarMap StartsWith Stddev StddevPop StddevSamp StrPosition StrToDate StrToMap StrToTime
    StrToUnix String StringToArray StripNullValue Strtok StrtokToArray Struct StructExtract
    Stuff Substring SubstringIndex Sum Systimestamp Tan Tanh Time TimeAdd TimeDiff TimeFromParts
    TimeSlice TimeStrToDate TimeStrToTime TimeStrToUnix TimeSub TimeToStr TimeToTimeStr
    TimeToUnix TimeTrunc Timestamp TimestampAdd TimestampDiff TimestampFromParts
    TimestampLtzFromParts TimestampSub TimestampTrunc TimestampTzFromParts ToArray ToBase32
    ToBase64 ToBinary ToBoolean ToChar ToCodePoints ToDays ToDecfloat ToDouble ToMap ToNumber
    ToVariant Transform Translate Trim Trunc Try TryBase64DecodeBinary TryBase64DecodeString
    TryCast TryHexDecodeBinary TryHexDecodeString TryToDecfloat TsOrDiToDi TsOrDsAdd TsOrDsDiff
    TsOrDsToDate TsOrDsToDateStr TsOrDsToDatetime TsOrDsToTime TsOrDsToTimestamp Typeof Unhex
    Unicode Uniform UnixDate UnixMicros UnixMillis UnixSeconds UnixToStr UnixToTime
    UnixToTimeStr Unnest Upper UtcDate UtcTime UtcTimestamp Uuid VarMap Variance VariancePop
    Week WeekOfYear WeekStart WidthBucket XMLElement XMLGet Xor Year YearOfWeek YearOfWeekIso
    Zipf
    """.split()  # noqa: SIM905
)
_ARGUMENTS = _SHAPES | _EXPRESSIONS


def not_understood(node: Any) -> str | None:
    """Names the node, or its argument, if that is not listed. It does not look at those below."""
    name = type(node).__name__
    if (listed := _ARGUMENTS.get(name)) is None:
        return None if name in _FUNCTIONS else name
    if node.args.keys() <= listed:
        return None
    for key, value in node.args.items():
        if value and key not in listed:
            return f"{name}.{key.rstrip('_')}"
    return None


def gives_shape(node: Any) -> bool:
    return type(node).__name__ in _SHAPES
