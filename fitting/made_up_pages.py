"""Made-up pages of the kinds that the labelled ones lack: threads, manuals, notices, fiction and bare pages.

The sentences are real. Markup, class names and surroundings are drawn at random, so no one template can be learned.
"""

import inspect
import random
import re
import textwrap
from html import escape

from opencc import OpenCC

from pipeline.demo.texts import articles, reviews

# Each entry is a list of alternatives, separated by `|`.
CLASSES = {
    "article": "article|content|post-content|entry-content|main|text|markdown-body|TRS_Editor|detail|read|con|box|",
    "post": "post|plhin|l_post|topic-post|reply|reply-item|comment-item|cell|message|floor|answer|item|"
    "PostStream-item|",
    "body": "t_f|postbody|content|cooked|reply_content|d_post_content|comment-content|message-body|text|markdown|con|",
    "user": "pls|author|user-info|postprofile|d_author|avatar|userinfo|meta|name|left|",
    "actions": "actions|po|post-footer|tools|operate|btns|reply-bar|core_reply|",
    "thread": "postlist|posts|replies|topic|thread|comment-list|answers|list|main|",
    "comments": "comments|comment-list|commentbox|pinglun|cmt|discuss|review",
    "side": "sidebar|side|right|related|recommend|hot|widget|box|mod|",
    "menu": "nav|menu|header|top|navbar|",
    "footer": "footer|foot|copyright|bottom|",
}
WORDS = {
    "menu": "首页|新闻|论坛|博客|文档|下载|关于|归档|标签|登录|注册|搜索|帮助|专题|问答|书库|排行榜|"
    "政务公开|办事服务|互动交流",
    "rank": "新手上路|注册会员|中级会员|高级会员|金牌会员|版主|管理员|Lv.3|初级粉丝|核心会员",
    "figures": "主题|帖子|积分|威望|金钱|精华|粉丝|关注|经验|在线时间|注册时间",
    "actions": "回复|举报|引用|支持|反对|点赞|收藏|分享|只看该作者|使用道具|评分|编辑|收起回复|赞 3",
    "short": "谢谢分享|学习了|同问，我也遇到了|顶一下|感谢楼主！|已解决，谢谢|有道理|这个不错啊|"
    "试过了，没用|哈哈哈哈|支持一下|+1",
    "forum": "{}论坛|{}社区|{}吧|{}问答|{}论坛 - Powered by Discuz!|{} BBS|{}|{}",
    "site": "{}网|{}的博客|{}日报|{}文档|{}人民政府|{}小说网|{}百科|{}",
    "tail": "责任编辑：{0}|（编辑：{0}）|【责编：{0}】|分享到：微信 微博 QQ空间|"
    "版权声明：本文为原创文章，转载请注明出处。|"
    "免责声明：本文仅代表作者个人观点，与本站无关。|未经授权，禁止转载。|扫一扫在手机打开当前页|【打印本页】【关闭窗口】|"
    "欢迎关注{0}微信公众号，获取更多精彩内容。|本文地址：https://example.com/p/1.html|标签：{0}",
    "footer": "Copyright © 2008-2024 {0} 版权所有|京ICP备12345678号|关于我们 联系我们 网站地图 友情链接|"
    "本站内容均由网友发布，不代表本站立场。如有侵权，请联系管理员删除。|您需要登录后才可以回帖|Powered by {0}|"
    "主办单位：{0}办公室 地址：人民路1号 电话：010-12345678|我们使用 Cookie 来改善您的体验，继续浏览即表示您同意。",
}


class Maker:
    def __init__(self, notices: list[str], remarks: list[str]) -> None:
        """`notices` are real copyright lines and disclaimers, and `remarks` real short questions and comments."""
        self.rng, self.notices, self.remarks = random.Random(0), notices, remarks
        self.articles, self.reviews = articles(), reviews()
        self.code = [line for module in (inspect, textwrap, random) for line in inspect.getsource(module).split("\n")]
        self.traditional = OpenCC("s2tw").convert
        self.wanted: list[str] = []

    def make(self) -> tuple[str, str, str]:
        """URL, page and its main text."""
        self.wanted = []
        thread = self.maybe(0.45)
        title = self.talk(1)[:24].rstrip("，。") if thread else self.headline()
        body = self.thread(title) if thread else self.article(title)
        site = self.pick(WORDS["forum" if thread else "site"]).format(self.name())
        title = self.rng.choice([f"{title}{self.pick(' - |_| · ')}{site}"] * 6 + [title, site])
        if thread or self.maybe(0.75):
            before = self.box("menu", self.links([self.pick(WORDS["menu"]) for _ in range(self.rng.randint(3, 12))]))
            after = "".join(self.side() for _ in range(self.rng.randint(0, 3)))
            footer = "".join(f"<p>{self.notice('footer')}</p>" for _ in range(self.some(3)))
            body = before + (body + after if self.maybe(0.8) else after + body) + self.box("footer", footer)
        paths = ["thread-1-1.html", "t/1", "topic/1", "forum.php?tid=1", "question/1"] * thread + ["p/1", "1.html"]
        url = f"https://{self.pick('www|bbs' if thread else 'www|blog')}.made-up.example/{self.rng.choice(paths)}"
        convert = self.traditional if self.maybe(0.15) else str
        page = f"<title>{escape(title)}</title><body>{body}</body>"
        return url, convert(page), convert("\n".join(self.wanted))

    def thread(self, title: str) -> str:
        post, body, user, actions = (self.pick(CLASSES[kind]) for kind in ("post", "body", "user", "actions"))
        in_table, in_paragraphs, apart, signed = self.maybe(0.3), self.maybe(0.6), self.maybe(0.5), self.maybe(0.2)
        figures = [self.pick(WORDS["figures"]) for _ in range(self.rng.choice((0, 0, 3, 5)))]
        buttons = [self.pick(WORDS["actions"]) for _ in range(self.rng.randint(0, 4))]
        button = self.pick('<a href="#">{}</a> |<span>{}</span> |<div>{}</div>|<button>{}</button>')
        when = self.pick(
            "发表于 2021-3-{0} 1{1}:0{1}|{0} 天前|#{2} 2023年5月{0}日|{2}楼 2022-10-{0} 09:1{1}|{0} 小时前"
        )
        who = self.pick('<a href="/u">{}</a>|<span>{}</span>|<strong><a href="/u">{}</a></strong>')
        ranked, posts = self.maybe(0.4), []
        for number in range(1, self.rng.choice((1, 2, 3, 4, 6, 10, 20)) + 1):
            if number == 1 and self.maybe(0.5):
                prose = self.rng.choice((self.rng.choice(self.articles)[1][:4], [self.talk(3) for _ in range(3)]))
                text = self.rich(prose, self.maybe(0.6))
            else:
                lines = [self.talk(self.some(4)) for _ in range(self.rng.choice((1, 1, 1, 2, 4)))]
                lines = [self.pick(WORDS["short"])] if number > 1 and self.maybe(0.25) else lines
                text = self.paragraphs(lines, in_paragraphs) + (self.listing() if self.maybe(0.1) else "")
            about = f"<div>{who.format(self.name())}</div>" + f"<p>{self.pick(WORDS['rank'])}</p>" * ranked
            about += "".join(f"<p>{figure} {self.some(999)}</p>" for figure in figures)
            date = f"<div>{when.format(self.some(28), self.some(9), number)}</div>"
            rest = f'<div class="{body}">{text}</div>' + f'<div class="sign">{self.talk(1)}</div>' * signed
            rest += f'<div class="{actions}">{"".join(map(button.format, buttons))}</div>'
            if in_table:
                posts.append(f'<table class="{post}"><td class="{user}">{about}<td>{date}{rest}</table>')
            else:
                posts.append(f'<div class="{post}"><div class="{user}">{about}{date}</div><div>{rest}</div></div>')
        if apart:  # the question has a template of its own
            first = posts[0].replace(f'class="{post}"', 'class="topic-detail"')
            posts = [
                self.box("article", first),
                self.box(self.pick("thread|comments"), f"<div>共 {len(posts) - 1} 条回复</div>", *posts[1:]),
            ]
        return self.heading(title) + self.box("thread", *posts)

    def article(self, title: str) -> str:
        paragraphs = self.rng.choice(self.articles)[1][: self.rng.choice((1, 2, 3, 5, 8, 20))]
        paragraphs = [paragraphs[0][: 15 + self.some(40)] + "。"] if self.maybe(0.08) else paragraphs
        if self.maybe(0.2):  # a credit in the last paragraph's own block must not cost the paragraph
            credit = self.pick("(责编：{})|（责任编辑：{}）|【编辑：{}】|（来源：{}）|（记者 {}）|返回{}，查看更多")
            paragraphs = [*paragraphs[:-1], paragraphs[-1][-30 - self.some(150) :] + credit.format(self.name())]
        kind = self.pick("plain|manual|manual|notice|fiction|verse")
        if kind == "fiction":
            said = [
                f"“{self.talk(1)}”" if self.maybe(0.5) else self.talk(self.some(3)) for _ in range(self.some(40) + 5)
            ]
            text = self.paragraphs(said, self.maybe(0.5))
        elif kind == "verse":
            clauses = re.findall("[一-鿿]{5,9}", "".join(paragraphs * 3))[:24] or [title]
            text = self.paragraphs([c + "，。"[i % 2] for i, c in enumerate(dict.fromkeys(clauses))], self.maybe(0.5))
        elif kind == "notice":
            items = [f"{'一二三四五六'[i]}、{self.headline()}\n{p}" for i, p in enumerate(paragraphs[:6])]
            lines = [
                "各有关单位：",
                *"\n".join(items).split("\n"),
                "特此通知。",
                f"{self.name()}委员会",
                "2020年3月5日",
            ]
            text = self.paragraphs(lines, True)
        else:
            text = self.rich(paragraphs, kind == "manual")
        meta = f"<div>2021-05-{self.some(28)} 10:20 来源：{self.name()} 阅读：{self.some(9999)}</div>" * self.maybe(0.6)
        tails = {self.notice("tail") for _ in range(self.rng.randint(0, 3))}
        tail = "".join(f"<{tag}>{line}</{tag}>" for line in sorted(tails) for tag in [self.pick("p|div")])
        tail += f"<h3>{self.pick('相关阅读|相关文章|推荐阅读')}</h3>{self.links()}" * self.maybe(0.3)
        heading = self.heading(title) * self.maybe(0.9) + meta
        parts = self.rng.choice([(heading + text + tail,), (heading, text + tail), (heading, text, tail)])
        page = "".join(self.box("article", part) if text in part else part for part in parts)
        if self.maybe(0.15):
            page = f"<table><tr><td>{self.links()}</td><td>{page}</td></tr></table>"
        if self.maybe(0.2) and kind != "verse":
            said = (f"<div><a href='/u'>{self.name()}</a><p>{self.talk(2)}</p>回复</div>" for _ in range(self.some(5)))
            page += self.box("comments", "<h3>网友评论</h3>", *said)
        return page

    def rich(self, paragraphs: list[str], structured: bool) -> str:
        pieces = []
        for paragraph in paragraphs:
            pieces.append(self.paragraphs([paragraph], True))
            if structured:
                extras = (self.listing, self.table, self.items, self.subheading, self.quotation)
                pieces += [self.rng.choice(extras)() for _ in range(self.rng.randint(0, 2))]
        return "".join(pieces)

    def paragraphs(self, lines: list[str], tagged: bool) -> str:
        marked = []
        for line in map(self.want, lines):
            if len(line) > 30 and "&" not in line and self.maybe(0.2):  # as an encyclopedia links its terms
                line = re.sub("(.{9})(.{4})", r'\1<a href="/w">\2</a>', line, count=self.some(6))
            marked.append(line)
        return "".join(f"<p>{line}</p>" for line in marked) if tagged else "<br>".join(marked)

    def listing(self) -> str:
        start = self.rng.randrange(len(self.code))
        code = (
            "\n".join(line for line in self.code[start : start + self.rng.choice((1, 2, 5, 14))] if line.strip())
            or "pass"
        )
        return self.pick("<pre>{}</pre>|<pre><code>{}</code></pre>|<div class='highlight'><pre>{}</pre></div>").format(
            self.want(code)
        )

    def table(self) -> str:
        columns = self.rng.randint(2, 5)
        rows = [[self.name() for _ in range(columns)]]
        rows += [[self.name(), *(str(self.some(5000)) for _ in range(columns - 1))] for _ in range(self.some(12))]
        cells = ("<tr><td>" + self.want("\t".join(row)).replace("\t", "<td>") for row in rows)
        return f"<table>{''.join(cells)}</table>"

    def items(self) -> str:
        item, tag = self.rng.choice((self.headline, self.name, lambda: self.talk(1))), self.pick("ul|ol")
        return f"<{tag}>{''.join(f'<li>{self.want(item())}</li>' for _ in range(self.some(5) + 1))}</{tag}>"

    def subheading(self) -> str:
        return self.pick("<h2>{}</h2>|<h3>{}</h3>|<p><b>{}</b></p>").format(
            self.want(self.headline()[: self.some(12) + 2])
        )

    def quotation(self) -> str:
        return f"<blockquote><p>{self.want(self.talk(3))}</p></blockquote>"

    def side(self) -> str:
        teasers = (
            f'<div><a href="/a">{t}</a><p>{p[0][:60]}...</p></div>' for t, p in self.rng.sample(self.articles, 3)
        )
        content = self.rng.choice((self.links(), self.links(), "".join(teasers), f"<p>{self.talk(3)}</p>"))
        return self.box("side", f"<h3>{self.pick('热门推荐|最新文章|相关主题|关于作者|公告|猜你喜欢')}</h3>", content)

    def links(self, labels: list[str] | None = None) -> str:
        labels = labels or [self.headline() for _ in range(self.some(8) + 1)]
        return "<ul>" + "".join(f'<li><a href="/a">{escape(label)}</a></li>' for label in labels) + "</ul>"

    def heading(self, title: str) -> str:
        return self.pick("<h1>{}</h1>|<h1>{}</h1>|<h2>{}</h2>|<div class='title'>{}</div>").format(escape(title))

    def box(self, kind: str, *content: str) -> str:
        tag = {"article": "article", "side": "aside", "menu": "nav", "footer": "footer"}.get(kind, "div")
        tag = tag if self.maybe(0.3) else "div"
        return f'<{tag} class="{self.pick(CLASSES[kind])}">{"".join(content)}</{tag}>'

    def want(self, text: str) -> str:
        self.wanted.append(text)
        return escape(text)

    def notice(self, kind: str) -> str:
        return escape(self.rng.choice(self.notices)) if self.maybe(0.5) else self.pick(WORDS[kind]).format(self.name())

    def talk(self, clauses: int) -> str:
        if self.maybe(0.4):
            return "，".join(self.rng.sample(self.remarks, (clauses + 1) // 2))
        found = re.findall("[^，。！？]{4,50}[，。！？]?", self.rng.choice(self.reviews))
        text = "".join(found[:clauses])
        return text.rstrip("，。") + self.pick("。|。||！|？")

    def headline(self) -> str:
        return self.rng.choice(self.articles)[0][:28]

    def name(self) -> str:
        words = re.findall("[一-鿿]{2,4}", self.headline()) or ["小明"]
        return self.rng.choice([*words, f"user{self.some(999)}"])

    def pick(self, alternatives: str) -> str:
        return self.rng.choice(alternatives.split("|"))

    def some(self, most: int) -> int:
        return self.rng.randint(1, most)

    def maybe(self, chance: float) -> bool:
        return self.rng.random() < chance
