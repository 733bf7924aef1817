import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opencc import OpenCC

from pipeline.demo.pages import page
from pipeline.filter.lists import Lists
from pipeline.filter.shape import REPEAT, repetition
from pipeline.settings.loading import parse, resolve
from pipeline.text import views
from pipeline.text.chars import Chars
from tests.command import wenmai, write_jsonl

JAPANESE = "政府は十五日、経済財政諮問会議を開き、来年度予算編成の基本方針案を示した。社会保障費の抑制が焦点となる。"
KOREAN = "정부는 15일 경제 관계 장관 회의를 열고 내년도 예산 편성의 기본 방침을 발표했다. 사회 보장 비용이 쟁점이다."
TECHNICAL = """在 Python 里读取 Parquet 文件，最常用的是 pyarrow。
下面的例子先打开文件，再按行组逐个读取，这样内存占用不会随文件变大。
import pyarrow.parquet as pq
file = pq.ParquetFile("data.parquet")
for batch in file.iter_batches(batch_size=1024):
    print(batch.num_rows, batch.schema)
如果只需要其中几列，可以传入 columns 参数。对于宽表，这往往能把读取时间缩短到原来的十分之一。"""
RAID = (
    "近日，某市警方捣毁一个网络赌博窝点，抓获犯罪嫌疑人十二名。民警介绍，该团伙以线上娱乐为名开设网上赌场，"
    "用真人百家乐、时时彩等方式吸引他人下注，并以注册送彩金为诱饵发展会员，涉案金额超过三千万元。"
    "目前，主犯已被依法刑事拘留，案件正在进一步侦办中。"
)
MEDICAL = (
    "性传播疾病主要通过性接触传播，口交、肛交同样有感染风险。临床上，不少患者早期没有明显症状，等到阴茎或外阴出现溃疡才来就诊。"
    "医生提醒，一夜情等高危性行为之后应尽快检查，全程正确使用安全套能大大降低风险，切勿自行服用所谓的春药或偏方。"
)
SPAM = "澳門 新 葡 京，真*人*百*家*樂，註冊送彩金！美女荷官在線，提款秒到，備用網址請收藏。"


@pytest.fixture
def reasons(tmp_path):
    def preview(*texts, flags=()):
        return [r["reason"] for r in wenmai("preview", write_jsonl(tmp_path / "a.jsonl", texts), *flags).records]

    return preview


def test_real_prose_is_kept_in_both_scripts(reasons, articles):
    simplified = reasons(*articles[:200])
    assert simplified.count(None) >= 196
    assert reasons(*map(OpenCC("s2tw").convert, articles[:200])).count(None) >= 196


def test_each_fault_gets_its_reason(reasons, articles):
    good = articles[1]
    cases = {
        JAPANESE * 3: "not_chinese",
        KOREAN * 3: "not_chinese",
        "The council met on Tuesday to discuss 中国 and the repair of the old pier. " * 5: "not_chinese",
        good[:60]: "too_short",
        good.encode().decode("gbk", "ignore"): "garbled",
        good.replace("的", "\ufffd" * 8): "garbled",
        good[:40] * 10 + "。": "repetitive",
        "\n".join(text[:12].replace("。", "") for text in articles[:30]): "no_main_text",
        good[:300] + SPAM: "sensitive",
        "\n".join(text[:80].replace("\n", "") + "...[详细]" for text in articles[:6]): "no_main_text",
        "\n".join(line + "……" for line in good.split("\n")): None,
        TECHNICAL: None,
        RAID + good[:30]: None,
        MEDICAL + good[:30]: None,
    }
    assert reasons(*cases) == list(cases.values())


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("", "本文关键词：某某体育官网,春耕,生产", "sensitive"),
        ("", "友情链接：ＢＥＴ３６５", "sensitive"),
        ("春耕生产_澳門威尼斯人官網", "", "sensitive"),
        ("", "亚洲国产精品无码久久视频", "sensitive"),
        ("", "某某娱乐注册\n某某娱乐登录\n某某娱乐官网", "sensitive"),
        ("", "某某体育官网报道了此事。", None),
        ("", "新浪体育官网\n腾讯体育官网\n央视体育官网", None),
        ("", "2019澳门金沙集团的业绩，以及欧美日韩市场，都写在alphabet的报告里。", None),
        ("", "警方查明，该团伙利用亚博体育开设赌场，涉赌资金上亿元。", None),
    ],
)
def test_names_of_betting_and_adult_sites_count_but_not_their_look_alikes(reasons, articles, before, after, reason):
    assert reasons(f"{before}\n{articles[1]}\n{after}") == [reason]


def test_a_name_counts_where_extraction_leaves_it_out(tmp_path, articles):
    for name, menu in {"a.html": ["首页", "新闻"], "b.html": ["首页", "开云体育app下载"]}.items():
        (tmp_path / name).write_bytes(page("春耕生产", articles[1].split("\n"), menu=menu * 4))
    honest, planted = wenmai("preview", tmp_path).records
    assert (honest["reason"], planted["reason"], planted["text"]) == (None, "sensitive", honest["text"])


def test_a_threshold_moves_the_verdict(reasons, articles):
    assert reasons(articles[1][:90], flags=["--set", "filter.min_characters=50"]) == [None]


def test_the_folded_view_joins_width_case_and_script():
    texts = ["「漢語」 ＡＢＣ１２…\u200b", "“汉语”abc12…", "", "𠮷😀"]
    assert list(Chars.of(texts, views.folded()).strings()) == ["“汉语”abc12…"] * 2 + ["", "𠮷😀"]
    assert list(Chars.of(texts, views.letters()).strings()) == ["汉语abc12"] * 2 + ["", "𠮷"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(), min_size=2))
def test_decoding_arrow_buffers_equals_python(texts):
    assert list(Chars.of(pa.array(texts)[1:], views.verbatim()).strings()) == texts[1:]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["天地玄黄宇宙洪荒", "日月盈昃", "辰", "宿列张"]), max_size=30).map("".join))
def test_repetition_equals_its_definition(text):
    starts = range(len(text) - REPEAT + 1)
    covered = {i + k for i in starts if text.index(text[i : i + REPEAT]) < i for k in range(REPEAT)}
    assert repetition(*Chars.of([text], views.verbatim()))[0] == len(covered) / max(len(text), 1)


def test_real_pages_are_called_chinese_or_not(shared):
    gold = wenmai("preview", shared / "gold/pages.warc.gz").records
    foreign = wenmai("preview", shared / "foreign").records
    assert sum(record["reason"] in ("not_chinese", "garbled") for record in gold) <= 0.01 * len(gold)
    assert [record["url"] for record in foreign if record["kept"]] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_the_users_terms_count_in_any_disguise(reasons, articles, tmp_path, encoding):
    (tmp_path / "词 表.txt").write_bytes("# 内部名单\r\n\r\n蓝鲸计划\r\n独角兽项目\t100\r\n".encode(encoding))
    good = articles[1][:400]
    texts = [good, good + "蓝鲸计划。", good + "藍 鯨 計-劃，" * 3, RAID + good[:40] + "独角兽项目。"]
    assert reasons(*texts) == [None] * 4
    flags = ["--set", f"filter.term_files={tmp_path / '词 表.txt'}"]
    assert reasons(*texts, flags=flags) == [None, None, "sensitive", "sensitive"]


def test_blocked_domains_cover_their_subdomains_and_nothing_else(tmp_path):
    (tmp_path / "hosts").write_text("0.0.0.0 ads.example # adverts\nhttps://Spam.Example/path\n例子.中国\n")
    overrides = parse(None, ["filter.blocked_domains=*.bad.example", f'filter.domain_files=["{tmp_path / "hosts"}"]'])
    lists = Lists.of(resolve(overrides).filter)
    blocked = ["http://bad.example", "https://u@a.BAD.example.:8080/x", "ads.example/a", "http://www.spam.example/"]
    blocked.append("http://xn--fsqu00a.xn--fiqs8s/")
    allowed = ["http://notbad.example/", "http://bad.example.org/", "http://a.example/bad.example", "http://[", None]
    assert lists.blocked(blocked + allowed).tolist() == [1] * len(blocked) + [0] * len(allowed)
