import pytest

from pipeline.extract.personal import mask

# The ID number is the example in the national standard, and the cards are published test numbers.


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("电话13800138000。", "电话[手机号]。"),
        ("电话138 0013 8000，或138-0013-8000", "电话[手机号]，或[手机号]"),
        ("电话１３８００１３８０００", "电话[手机号]"),
        ("电话+86 13800138000", "电话+[手机号]"),
        ("13800138000 13900139000", "[手机号] [手机号]"),
        ("010-12345678 13800138000", "010-12345678 [手机号]"),
        ("电话1 3 8 0 0 1 3 8 0 0 0", "电话[手机号]"),
        ("2.13800138000王先生", "2.[手机号]王先生"),
        ("身份证11010519491231002X，", "身份证[身份证号]，"),
        ("证件编号：110105 19491231 002x", "证件编号：[身份证号]"),
        ("卡号4111 1111 1111 1111、6200000000000005", "卡号[银行卡号]、[银行卡号]"),
        ("来信zhang.san@mail.example.com.cn或ｌｉ＠ｅｘａｍｐｌｅ．ｃｏｍ", "来信[邮箱]或[邮箱]"),
        ("来信 li @ example.com", "来信 [邮箱]"),
    ],
)
def test_masks(text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "2019-10-15 12:30:45",
        "价格1380013.80元",
        "ISBN 978-7-02-000220-9",
        "订单号：13800138000",
        "110105194912310021",
        "4111111111111112",
        "0.13800138000 和 3.4111111111111111",
        "13 80 01 38 00 0 15 16 17",
        "微博@人民日报",
        "1" * 10_000 + "@" + "a" * 10_000,
    ],
    ids=lambda text: text[:30],
)
def test_leaves_alone(text):
    assert mask(text) == text
