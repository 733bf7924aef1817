import subprocess
import sys
from html import escape

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opencc import OpenCC

from pipeline.demo.pages import page
from pipeline.demo.sample import warc_record
from pipeline.extract import blocks, lexicon, markup
from pipeline.extract.automaton import build
from pipeline.extract.main_text import of_html, of_plain_text
from tests.command import EXECUTABLE, wenmai

HEADLINE = "老城区的菜市场改造后重新开张"
PARAGRAPHS = [
    "经过半年的改造，位于老城区的东门菜市场昨天重新开张。天还没亮，就有居民提着篮子在门口等候，摊主们也早早摆好了货。",
    "改造后的市场共有摊位一百二十个，地面换成了防滑砖，水产区加装了排水沟和新风系统，过去那股挥之不去的腥味几乎闻不到了。",
    "在这里卖了二十年豆腐的陈师傅说，摊位费没有涨，客人却比以前多了。他打算下个月再添一台磨浆机，把儿子也叫回来帮忙。",
]
BODY = "".join(f"<p>{paragraph}</p>" for paragraph in PARAGRAPHS)
MENU = (
    "<ul>"
    + "".join(f'<li><a href="/">{name}</a>' for name in ("首页", "本地", "民生", "教育", "旅游", "登录"))
    + "</ul>"
)
OTHERS = [
    "地铁三号线明年通车",
    "今冬供暖提前五天开始",
    "市图书馆延长开放时间",
    "沿江步道全线贯通",
    "社区食堂受到老人欢迎",
]
LINKS = "<ul>" + "".join(f'<li><a href="/">{title}</a>' for title in OTHERS) + "</ul>"


def site(content, title=f"{HEADLINE}_民生频道_江城晚报网"):
    return (
        f"<title>{title}</title><div>{MENU}</div>{content}<div>Copyright © 2020 江城晚报网 版权所有 鄂ICP备000号</div>"
    )


def lines(html):
    return blocks.of_markup(markup.parse(html)[1]).lines(slice(None))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p>一<p>二<br>三<div>四<b>五</b></div>六", ["一", "二", "三", "四五", "六"]),
        ("<p><span>汉</span> <b>字</b>\n  <a href=x>之间</a>\n没有空格 但这里有", ["汉字之间没有空格 但这里有"]),
        ("<p><b>hello</b> <i>world</i>\n用 <code>pip</code> 安装", ["hello world 用 pip 安装"]),
        ("<p>&nbsp;　a &lt;b&gt; &amp;amp; &copy; &#20013;&nbsp;", ["a <b> &amp; © 中"]),
        ("<table><tr><th>名称<th>数量<tr><td><p>苹果</p><td>3</table>", ["名称\t数量", "苹果\t3"]),
        ("<table><tr><td>甲<br>乙<td>丙</table>", ["甲", "乙", "丙"]),
        ("<pre>def f():\n    <b>if</b> x:\n\t<div>  y</div></pre>", ["def f():\n    if x:\n\t\n  y"]),
        ('<p>甲<span style="DISPLAY: none">藏</span>乙<div hidden><p>藏</div><p style="font-size:0px">藏', ["甲乙"]),
        ("<p>甲<!-- <p>藏 --><script>a='<p>藏</p>'</script><STYLE>p{}</STYLE><noscript>藏</noscript>乙", ["甲乙"]),
        (
            "<svg><title/><style/></svg><p title='a>b' class=x>甲<select><option>藏</select><ruby>乙<rt>yǐ</ruby>",
            ["甲乙"],
        ),
        ("<p>甲 < 乙 <3<p>丙<a href='", ["甲 < 乙 <3", "丙"]),
    ],
)
def test_blocks_are_the_lines_that_a_browser_shows(html, expected):
    assert lines(html) == expected


PIECES = "< > </ /> <!-- --> = \" ' & <p <a <td <tr <table> <pre> "
PIECES += "<script> </script> <title> <plaintext> <svg> <br> href 中 𠮷"


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from([*PIECES.split(), " ", "\n", "\0", "class=", "<frameset>"]), max_size=40).map("".join))
def test_any_markup_gives_an_answer(html):
    assert 0 <= of_html(html).chance <= 1


@settings(derandomize=True, deadline=None)
@given(st.text("abC", max_size=30))
def test_the_automaton_finds_what_a_search_finds(text):
    keywords = ["ab", "bab", "bc", "c", "abab"]
    moves, found = build((word, 1 << bit) for bit, word in enumerate(keywords))
    state = seen = 0
    for byte in text.encode():
        state = moves[state, byte]
        seen |= found[state]
    assert seen == sum((word in text.lower()) << bit for bit, word in enumerate(keywords))
    assert lexicon.TITLE.bit_length() > lexicon.FIRST_HINT + lexicon.HINTS


TAILS = (
    "<p>（责任编辑：王小明）</p><div>分享到：<a href='/'>微信</a> <a href='/'>微博</a></div>"
    f"<p>版权声明：本文版权归本网所有，未经授权不得转载，违者将追究法律责任。</p><h3>相关阅读</h3>{LINKS}"
)


@pytest.mark.parametrize("convert", [str, OpenCC("s2tw").convert], ids=["simplified", "traditional"])
@pytest.mark.parametrize(
    "content",
    [
        f"<article><h1>{HEADLINE}</h1>{BODY}</article>",
        f"<div><h1>{HEADLINE}</h1><div>2020-03-05 08:30 来源：江城晚报</div><div>{BODY}{TAILS}</div></div>",
        f"<table><tr><td>{LINKS}<td><center><b>{HEADLINE}</b></center><font>{'<br><br>'.join(PARAGRAPHS)}</font></table>",
        f"<div><h2>{HEADLINE}</h2>{BODY[:-4]}(责编：李华)</p><p style='display:none'>{PARAGRAPHS[0] * 9}</p></div>",
    ],
    ids=["modern", "with tails", "table layout", "hidden text"],
)
def test_an_article_keeps_its_body_and_headline_and_nothing_else(content, convert):
    found = of_html(convert(site(content)))
    assert (found.title, found.text.split("\n")) == (convert(HEADLINE), [*map(convert, PARAGRAPHS)])
    assert found.chance > 0.5


@pytest.mark.parametrize("frame", [site, str], ids=["in a site", "bare"])
def test_lists_tables_and_code_are_kept(frame):
    code = "for stall in stalls:\n    if stall.open:\n        print(stall.name)"
    middle = (
        "<h2>主要变化</h2><ul><li>增设无障碍通道<li>统一使用电子秤</ul>"
        f"<table><tr><th>区域<th>摊位<tr><td>蔬菜<td>60<tr><td>水产<td>20</table><pre><code>{escape(code)}</code></pre>"
    )
    content = (
        f"<div><h1>{HEADLINE}</h1><p>{PARAGRAPHS[0]}</p><p>{PARAGRAPHS[1]}</p>{middle}<p>{PARAGRAPHS[2]}</p></div>"
    )
    kept = ["主要变化", "增设无障碍通道", "统一使用电子秤", "区域\t摊位", "蔬菜\t60", "水产\t20", code]
    assert of_html(frame(content)).text == "\n".join([*PARAGRAPHS[:2], *kept, PARAGRAPHS[2]])


def test_a_thread_keeps_its_posts_and_not_their_authors():
    posts = [
        PARAGRAPHS[0],
        "早上去看了一下，确实干净多了，就是停车还是不方便。",
        "菜价有没有涨？听说租金不变。",
        PARAGRAPHS[2],
    ]
    frame = (
        '<div class="post"><div class="author"><a href="/u">路人{0}</a><p>积分 {0}20</p></div>'
        '<div>发表于 2020-3-{0} 09:00</div><div class="message">{1}</div><div><a href="/r">回复</a></div></div>'
    )
    thread = "".join(frame.format(i, post) for i, post in enumerate(posts, 1))
    assert of_html(site(f"<h1>{HEADLINE}</h1><div>{thread}</div>", f"{HEADLINE} - 江城论坛")).text.split("\n") == posts


@pytest.mark.parametrize(
    ("title", "headline"),
    [
        (f"{HEADLINE}-江城晚报", HEADLINE),
        (f"江城网 | {HEADLINE}", HEADLINE),
        ("COVID-19 疫苗接种问答 - 江城网", "COVID-19 疫苗接种问答"),
    ],
)
def test_without_a_heading_the_title_loses_the_sites_name(title, headline):
    assert of_html(site(f"<div>{BODY}</div>", title)).title == headline


def test_an_article_that_the_page_holds_twice_is_kept_once():
    assert of_html(page(HEADLINE, PARAGRAPHS * 2).decode()).text.split("\n") == PARAGRAPHS


def test_pages_of_links_or_teasers_say_that_they_have_no_main_text(tmp_path, articles):
    teaser = '<div><h3><a href="/">{}</a></h3><p>{}...</p><span>2020-03-05</span></div>'
    teasers = "".join(teaser.format(text[80:94], text[:70]) for text in articles[1:11])
    for name, content in {"links": LINKS * 8, "teasers": teasers}.items():
        (tmp_path / f"{name}.html").write_text(site(f"<div>{content}</div>", "民生频道_江城晚报网"))
    assert [record["reason"] for record in wenmai("preview", tmp_path).records] == ["no_main_text"] * 2


def test_a_text_dump_loses_its_menu_and_footer():
    menu, footer = (
        ["首页", "本地", "民生", "教育", "登录 | 注册"],
        ["关于我们", "联系我们", "Copyright © 2020 江城晚报网 版权所有"],
    )
    found = of_plain_text("\n".join([*menu, *PARAGRAPHS, "相关阅读", *OTHERS, *footer]))
    assert found.text.split("\n")[: len(PARAGRAPHS)] == PARAGRAPHS
    assert not set(found.text.split("\n")) & {*menu, *footer}


def test_clean_text_is_left_as_it_is(articles):
    others = [
        "第一章 开张\n" + "\n“来了？”\n“来了。”\n他点点头。\n".join(PARAGRAPHS),
        "床前明月光，\n疑是地上霜。\n举头望明月，\n低头思故乡。",
    ]
    assert [of_plain_text(text).text for text in others] == others
    assert np.mean([of_plain_text(text).text == text for text in articles[:500]]) >= 0.99


@pytest.fixture(scope="module")
def hard_pages(tmp_path_factory):
    good = site(f"<h1>{HEADLINE}</h1><div>{BODY}</div>")
    bodies = [
        "<table>" + "<tr><td>蔬菜摊位<td>1234<td>正常营业" * 115_000,
        "<div>" * 100_000 + good,
        "<span>" * 30_000 + "</x>" * 30_000 + good,
        "<select>" + "<option>甲" * 100_000 + good,
        "<p>" + "".join(f"<b class=a{i}>" for i in range(2000)) + "<p>乙" * 2000 + good,
        "<p " + " ".join(f"a{i}" for i in range(200_000)) + ">" + good,
        "甲<br>" * 1_000_000,
    ]
    assert len(bodies[0].encode()) > 4.5 * 2**20
    raw = [*(body.encode() for body in bodies), good[: good.index("帮忙") + 1].encode()[:-1], good.encode()]
    path = tmp_path_factory.mktemp("hard") / "hard.warc.gz"
    path.write_bytes(b"".join(warc_record("https://example.com/", body) for body in raw))
    return path


def test_costly_pages_are_bounded_and_counted_and_the_next_one_is_read(hard_pages):
    table, *costly, attributes, many_lines, cut, good = wenmai("preview", hard_pages).records
    assert table["reason"] not in (None, "too_large")
    assert [record["reason"] for record in (*costly, many_lines)] == ["too_large"] * 5
    assert all(record["kept"] and PARAGRAPHS[1] in record["text"] for record in (attributes, cut, good))


@pytest.mark.slow
def test_a_loaded_machine_gives_the_same_records(hard_pages):
    idle = wenmai("preview", hard_pages).out
    spin = "import time\nend = time.time() + 120\nwhile time.time() < end: pass"
    load = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(6)]
    try:
        assert subprocess.run([EXECUTABLE, "preview", hard_pages], capture_output=True, text=True).stdout == idle
    finally:
        for process in load:
            process.kill()
            process.wait()


@pytest.mark.parametrize("count", [10_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_memory_stays_flat(tmp_path, articles, count):
    records = b"".join(
        warc_record(f"https://example.com/{i}", page("标题", articles[i].split("\n"))) for i in range(1000)
    )
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peaks = []
    for thousands in (1, 4, count // 1000):  # the first run compiles the kernels, if nothing has yet
        (tmp_path / "a.warc.gz").write_bytes(records * thousands)
        command = [sys.executable, "-c", measure, EXECUTABLE, "preview", tmp_path / "a.warc.gz"]
        peaks.append(int(subprocess.run(command, capture_output=True, check=True).stdout))
    assert peaks[2] < 1.15 * peaks[1]
