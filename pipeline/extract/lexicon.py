"""What the extractor knows of tags, class names and stock phrases. The shipped weights depend on every entry."""

from collections.abc import Iterable, Iterator
from functools import cache

from opencc import OpenCC

from pipeline.extract.automaton import Automaton, build

# Flags of an element, from its tag and attributes. The first are inherited by all that it contains.
(LINK, PRE, BOLD, CENTRED, SMALL, H1, HEADING, ITEM, QUOTE, CAPTION, HIDDEN) = (1 << bit for bit in range(11))
(BLOCK, VOID, PARAGRAPH, CELL, ROW, IMAGE, BREAK) = (1 << bit for bit in range(11, 18))
(OPTIONAL_END, FORMATTING, RAW, OPTION) = (1 << bit for bit in range(18, 22))
INHERITED = BLOCK - 1

# Kinds of class name and id. `_` stands for the edge of a part, as in `main-nav` or `mainNav`.
_HINTS = {
    "article": "article artical artibody story entry zoom editor rich markdown fulltext endtext newstext maintext",
    "content": "content cont_ _con_ text _txt body main detail chapter",
    "post": "_post message floor thread topic answer _msg bbs forum",
    "comment": "comment reply replies cmt pinglun review discuss feedback",
    "navigation": "nav menu crumb _tab_ _tabs channel position location toolbar pager pagin _page_",
    "header": "head _top banner logo login search",
    "footer": "foot bottom copyright _copy declar statement disclaim",
    "side": "side right widget _ad_ _ads adv sponsor promo popup modal dialog",
    "related": "relat recommend _hot rank more _list tuijian xiangguan _tag keyword _prev _next_",
    "share": "share weixin qrcode social tool vote _like btn button print",
    "meta": "info meta source author time date byline _edit_ _from",
    "user": "user avatar profile _sign member _pls_ authi",
    "title": "title _tit_ headline subject",
    "summary": "summary desc intro abstract lead digest brief excerpt zhaiyao",
    "picture": "pic img photo image caption figure video player slide",
    "hide": "hidden _hide _none sr_only",
}
HINT = {name: 1 << bit for bit, name in enumerate(_HINTS, 22)}
FIRST_HINT, HINTS = 22, len(_HINTS)
TITLE = 1 << 59

_TAGS = (
    ("address article aside blockquote body caption center dd details dialog dir div dl dt fieldset", BLOCK),
    ("figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu nav ol p pre section", BLOCK),
    ("summary table tbody td tfoot th thead tr ul marquee", BLOCK),
    ("area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr", VOID),
    ("p li dd dt td th tr tbody thead tfoot option optgroup rp rt colgroup html head body", OPTIONAL_END),
    ("b big code em font i nobr s small strike strong tt u", FORMATTING),
    ("script style iframe noembed noframes textarea xmp title", RAW),
    ("title", TITLE),
    ("noscript template svg select object rt rp annotation title", HIDDEN),
    ("option", OPTION),
    ("pre", PRE),
    ("b strong th", BOLD),
    ("center", CENTRED),
    ("small time label button cite", SMALL),
    ("h1", H1),
    ("h2 h3 h4 h5 h6", HEADING),
    ("li dd dt", ITEM),
    ("blockquote", QUOTE),
    ("figure figcaption caption", CAPTION),
    ("p", PARAGRAPH),
    ("td th", CELL),
    ("tr", ROW),
    ("img video", IMAGE),
    ("br", BREAK),
    ("article", HINT["article"]),
    ("main", HINT["content"]),
    ("nav", HINT["navigation"]),
    ("header", HINT["header"]),
    ("footer", HINT["footer"]),
    ("aside dialog marquee", HINT["side"]),
    ("button", HINT["share"]),
)

NAMES, STYLE = 1 << 60, 1 << 61  # attributes whose value is worth reading
_ATTRIBUTES = (("class id itemprop role", NAMES), ("style align", STYLE), ("href", LINK), ("hidden", HIDDEN))
_STYLES = (("display:none visibility:hidden font-size:0; font-size:0px", HIDDEN), ("center", CENTRED))

_PHRASES = {
    "credit": "责任编辑 责编 编辑： 编辑: 【编辑 校对 审核： 监制 值班主任 供稿 撰稿",
    "byline": "来源： 来源: 稿源 作者： 作者: 时间： 时间: 日期： 发布于 更新于 点击： 点击数 "
    "浏览： 浏览次数 阅读： 字号 字体",
    "reporter": "记者 报道 报导 日电 讯） 讯) 通讯员 原标题 摄 图为 资料图",
    "copyright": "版权 转载 声明 copyright © reserved icp 许可证 公网安备 未经 仅代表 仅供参考 不代表 侵权 免责 据此 "
    "本网 本站 授权 法律责任 违者 赞同其 真实性 注明 trademark cookie privacy powered",
    "related": "相关新闻 相关阅读 相关文章 相关报道 相关链接 相关专题 延伸阅读 推荐 热门 热点 排行 上一篇 下一篇 "
    "上一页 下一页 上一章 下一章 猜你 精彩 标签 关键词 关键字",
    "share": "分享 收藏 打印 关闭 二维码 扫一扫 扫码 微信 微博 公众号 客户端 订阅 点赞 关注我 点击 下载 纠错 返回",
    "comment": "评论 留言 跟帖 网友 发言 举报 验证码 匿名",
    "forum": "回复 发表于 楼主 只看 积分 帖子 注册时间 "
    "在线时间 威望 金币 引用 沙发 板凳 天前 小时前 发消息 最后编辑 签到",
    "menu": "首页 登录 注册 关于我们 联系我们 网站地图 当前位置 您的位置 广告服务 友情链接 导航 搜索 加载 浏览器 密码",
    "contact": "电话 地址 邮箱 邮编 传真 热线 http www. qq",
    "teaser": "详细 详情 全文 更多 查看",
}
PHRASE = {name: 1 << bit for bit, name in enumerate(_PHRASES)}


def _spread(groups: Iterable[tuple[str, int]], form: str = "{}") -> Iterator[tuple[str, int]]:
    return ((form.format(word), flags) for words, flags in groups for word in words.split())


@cache
def tags() -> Automaton:
    """Reads `<name>` for a tag, and `=name=` for an attribute."""
    return build([*_spread(_TAGS, "<{}>"), *_spread(_ATTRIBUTES, "={}=")])


@cache
def values() -> Automaton:
    """Reads class names with `_` around each part, and styles without spaces."""
    return build([*_spread((words, HINT[name]) for name, words in _HINTS.items()), *_spread(_STYLES)])


@cache
def phrases() -> Automaton:
    traditional = OpenCC("s2tw").convert
    return build(_spread((f"{words} {traditional(words)}", PHRASE[name]) for name, words in _PHRASES.items()))
