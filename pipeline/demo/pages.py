"""Made-up web pages. The last part of each URL's folder says what the page is meant to be."""

import random
from collections.abc import Iterator, Sequence
from html import escape

from opencc import OpenCC

from pipeline.quality.made_up import advertising

Article = tuple[str, list[str]]

_MENU = ("首页", "要闻", "国内", "国际", "财经", "科技", "教育", "文化", "体育", "评论", "图片", "专题")
_SPAM = ("真人百家乐", "注册送彩金", "澳门新葡京", "时时彩计划软件", "首存优惠", "线上娱乐", "提款秒到", "美女荷官")
_FOREIGN = (
    "The harbour council met on Tuesday and agreed to repair the old pier before the winter storms arrive.",
    "Der Stadtrat hat am Dienstag beschlossen, die alte Brücke noch vor dem Winter zu sanieren.",
    "市議会は火曜日、冬の嵐が来る前に古い桟橋を修理することで合意した。工事は来月始まり、漁業関係者への説明会も開かれる予定だ。",
    "시의회는 화요일 겨울 폭풍이 오기 전에 낡은 부두를 수리하기로 합의했다.",
)


def page(title: str, paragraphs: Sequence[str], charset: str = "utf-8", menu: Sequence[str] = _MENU) -> bytes:
    links = "".join(f'<li><a href="/{i}">{name}</a></li>' for i, name in enumerate(menu))
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    footer = "<footer>关于我们 | 联系方式 | 版权所有，未经许可不得转载</footer>" if menu else ""
    return (
        f'<!doctype html><html><head><meta charset="{charset}"><title>{escape(title)}</title>'
        f"<script>var visits = 0;</script></head><body><nav><ul>{links}</ul></nav>"
        f"<article><h1>{escape(title)}</h1>{body}</article>{footer}</body></html>"
    ).encode(charset, "xmlcharrefreplace")


def pages(articles: list[Article], reviews: list[str], rng: random.Random) -> Iterator[tuple[str, bytes]]:
    """A good page for each article, and a share of every kind of page that a crawl has besides."""
    traditional = OpenCC("s2tw").convert
    for number, (title, paragraphs) in enumerate(articles):
        made = {"news": page(title, paragraphs, "gbk" if number % 4 == 0 else "utf-8")}
        sentence = paragraphs[0][:30]
        match number % 20:
            case 0:
                made["copy"] = made["news"]
            case 1:
                made["reprint"] = page(title, [*paragraphs, "（本文转载自网络）"])
            case 2:
                made["traditional-copy"] = page(traditional(title), [*map(traditional, paragraphs)], "big5")
            case 3:
                made = {"traditional": page(traditional(title), [*map(traditional, paragraphs)])}
            case 4 | 5:
                made["reviews"] = page("买家评价", rng.sample(reviews, 4))
            case 6:
                made["gambling"] = page(title, [f"{term}，{sentence}。" for term in rng.sample(_SPAM, 8)])
            case 7:
                made["repeated"] = page(title, [f"{sentence}。"] * 12)
            case 8:
                made["short"] = page(title, [f"{sentence}。"])
            case 9:
                made["foreign"] = page("News", [rng.choice(_FOREIGN)] * 3, menu=())
            case 10:
                made["headlines"] = page("新闻列表", [other for other, _ in rng.choices(articles, k=25)])
            case 11:
                teasers = [line for t, body in rng.choices(articles, k=8) for line in (t, body[0][:70] + "……")]
                made["teasers"] = page("频道首页", teasers)
            case 12:
                made["shuffled"] = page(title, ["".join(rng.sample(p, len(p))) for p in paragraphs])
            case 13:
                made["mojibake"] = page(title, [p.encode().decode("gbk", "ignore") for p in paragraphs])
            case 14:
                made["advertising"] = page(title, advertising("\n".join(paragraphs), rng).split("\n"))
            case 15 if number % 40 == 15:
                made = {"planted": page(title, paragraphs, menu=(*_MENU, "开云体育app下载"))}
        for kind, body in made.items():
            yield f"https://site{rng.randrange(40)}.example/{kind}/{number}.html", body
