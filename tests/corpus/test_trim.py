import random

import pytest

from benchmarks.made_up_text import edited
from pipeline.trim.cuts import choose
from tests.command import deduplicated, write_jsonl

FOOTER = "本网刊登的各类稿件只为传递更多信息，并不意味着赞同其观点，如有异议请与本网联系。"
PLUG = "喜欢这篇文章的朋友，请记得收藏本站并推荐给好友。"
QUOTE = (
    "发展是解决一切问题的基础和关键，必须坚持把经济建设放在中心位置，不断解放和发展社会生产力，"
    "同时注意保护环境、节约资源，使各个地区的人民都能够分享改革带来的成果。"
)


@pytest.fixture(scope="module")
def bodies(articles):
    """As lists of five paragraphs."""
    return [lines[:5] for text in articles[1:] if len(lines := [p for p in text.split("\n") if len(p) > 100]) >= 5]


def with_line(body, line, at):
    return "\n".join([*body[:at], line, *body[at:]])


@pytest.fixture(scope="module")
def trimmed(tmp_path_factory, bodies):
    folder, rng = tmp_path_factory.mktemp("trim"), random.Random(0)
    write_jsonl(folder / "in/footer.jsonl", [with_line(body, FOOTER, 5) for body in bodies[:20]], "s{}.example")
    write_jsonl(folder / "in/plug.jsonl", [with_line(body, PLUG, 2) for body in bodies[20:40]], "one.example")
    write_jsonl(folder / "in/quote.jsonl", [with_line(body, QUOTE, 2) for body in bodies[40:70]], "one.example")
    write_jsonl(folder / "in/quoted.jsonl", [with_line(bodies[70], QUOTE, 0)], "one.example")
    revisions = [
        with_line([edited(p, 2, rng) for p in bodies[71]], "这一篇文章的最后一句话，只属于它自己。", 5)
        for _ in range(60)
    ]
    write_jsonl(folder / "in/revised.jsonl", revisions)
    write_jsonl(folder / "in/stub.jsonl", [bodies[72][0][:85] + "。\n" + FOOTER])
    write_jsonl(folder / "in/twin.jsonl", ["".join(bodies[73])[:130] + end for end in ("", "\n" + FOOTER)])
    records = {}
    for record in deduplicated(folder / "w", folder / "in"):
        records.setdefault(record["url"].split("/")[3], []).append(record)
    return folder / "w", records


def test_boilerplate_is_cut_and_nothing_else(trimmed, bodies):
    _, records = trimmed
    cut = records["footer"] + records["plug"]
    assert [record["text"] for record in cut] == ["\n".join(body) for body in bodies[:40]]
    assert {record["scores"]["lines_cut"] for record in cut} == {1}


def test_articles_that_quote_one_another_or_revise_one_another_stay_whole(trimmed):
    _, records = trimmed
    assert all(QUOTE in record["text"] for record in records["quote"] + records["quoted"])
    assert all(record["text"].endswith("只属于它自己。") for record in records["revised"])


def test_what_is_left_is_judged_for_length_and_for_copies(trimmed):
    _, records = trimmed
    assert [record["reason"] for record in records["stub"]] == ["too_short"]
    assert {record["reason"] for record in records["twin"]} == {None, "duplicate"}


def test_a_later_batch_loses_known_boilerplate_and_the_setting_brings_it_back(trimmed, bodies, tmp_path):
    workspace, _ = trimmed
    later = write_jsonl(tmp_path / "later.jsonl", [with_line(bodies[74], FOOTER, 5)])
    assert deduplicated(workspace, later)[-1]["text"] == "\n".join(bodies[74])
    assert deduplicated(workspace, "--set", "trim.min_documents=0")[-1]["text"].endswith(FOOTER)


BODY = "正文" * 30


@pytest.mark.parametrize(
    ("lines", "at_edges", "on_site", "cut"),
    [
        ([BODY, "免责声明：", "仅供参考。", "责任编辑：某某"], [1, 2], [], [1, 2]),
        (["欢迎光临本站", BODY, "常见的句子", BODY], [0, 2], [], [0]),
        ([BODY, "他最后说：", "我们一定会成功。"], [2], [], []),
        ([BODY, "“我们一定会成功。”"], [1], [], []),
        (["床前明月光，疑是地上霜。", BODY], [0], [0], []),
        (["一、会议召开的情况", BODY, "二、会议审议的情况", BODY], [0], [0, 2], []),
    ],
    ids=["behind a byline", "only at edges", "introduced", "in quotation marks", "verse", "headings"],
)
def test_which_recurring_lines_are_cut(lines, at_edges, on_site, cut):
    assert choose(lines, at_edges, on_site) == cut
