"""Every setting, with its default, bounds and description. docs/settings.md is made from these classes."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator


def _absolute(path: str) -> str:
    return path and str(Path(path).expanduser().absolute())


# Made absolute when it is read, so that a workspace can remember it. Empty means unset.
FileName = Annotated[str, AfterValidator(_absolute)]


def _absolute_if_folder(name: str) -> str:
    return _absolute(name) if name.startswith((".", "~")) or Path(name).is_dir() else name


ModelName = Annotated[str, AfterValidator(_absolute_if_folder)]


def _split(value: Any) -> Any:
    """On the command line a list is written `a,b` or `["a", "b"]`."""
    if not isinstance(value, str):
        return value
    return tomllib.loads(f"v={value}")["v"] if value.startswith("[") else [v.strip() for v in value.split(",") if v]


Names = Annotated[list[str], BeforeValidator(_split)]
FileNames = Annotated[list[FileName], BeforeValidator(_split)]


def setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def threshold(default: Any, description: str, **bounds: Any) -> Any:
    """A setting that changes verdicts but no measurement, and so stays out of the measurement's fingerprint."""
    return Field(default, description=description, json_schema_extra={"threshold": True}, **bounds)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def thresholds(self) -> dict[str, Any]:
        return self.model_dump(include={k for k, field in type(self).model_fields.items() if field.json_schema_extra})

    def measuring(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(self.thresholds()))


def _without_secret(url: str) -> str:
    if url and (not re.fullmatch(r"(https?|s3|file)://[^?#]+", url) or "@" in urlsplit(url).netloc):
        raise ValueError("it has to start with https://, http://, s3:// or file://, and have no login or query in it")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(_without_secret)]


class Crawl(Section):
    base_url: Address = setting("https://data.commoncrawl.org", "Or `s3://commoncrawl`, or a mirror.", min_length=1)
    list_url: Address = setting("", "The list of crawls. By default Common Crawl's, or a mirror's `collinfo.json`.")
    source: Literal["warc", "wet", "index"] = setting("warc", "Whole WARC files, WET files, or only Chinese records.")
    files: int = setting(0, "Read this many files of a crawl, from across its segments. 0 needs `--all`.", ge=0)
    skip: Annotated[tuple[str, ...], BeforeValidator(_split)] = setting((), "Names of files to go on without.")
    catch_up: int = setting(2, "A refresh takes at most this many of the newest crawls.", ge=1)
    connections: int = setting(8, "Most downloads at once, over all executors.", ge=1)
    requests_per_second: float = setting(20, "Most requests, over all executors.", gt=0)
    tries: int = setting(30, "Failures in a row before a file is given up.", ge=1)
    pause: float = setting(1, "Seconds after a first failure. It grows by 30% with each, up to a minute.", gt=0)
    contact: str = setting("", "A page or address of yours, to add to the User-Agent.", pattern=r"^[ -~]*$")


class Fetch(Section):
    part_mb: float = setting(
        16, "Stored size of a new batch's parts. A small batch gets smaller ones, a huge one larger.", gt=0
    )


class Extract(Section):
    max_mb: float = setting(10, "A larger page or record is dropped as `too_large`, in MiB.", gt=0, le=512)
    trim_plain_text: bool = setting(True, "Remove menu and footer lines from text that comes without markup.")
    mask_personal_data: bool = setting(True, "Mask mobile, resident ID and bank card numbers, and e-mail addresses.")

    @property
    def max_bytes(self) -> int:
        return int(self.max_mb * 2**20)


class Filter(Section):
    language_model: FileName = setting("", "A fastText model such as `lid.176.ftz`, in place of the one shipped.")
    term_files: FileNames = setting([], "Files of your own sensitive terms, one a line.")
    blocked_domains: Names = setting([], "Pages of these domains and their subdomains are dropped as `sensitive`.")
    domain_files: FileNames = setting([], "Files of further blocked domains, one a line.")
    min_han_share: float = threshold(0.3, "Least share of Han characters among characters and words.", ge=0, le=1)
    min_chinese: float = threshold(0.5, "Least probability of Chinese, by fastText.", ge=0, le=1)
    max_garbled: float = threshold(0.5, "Highest score for mojibake and undecodable bytes.", ge=0, le=1)
    max_sensitive: float = threshold(20, "Highest density of spam terms and your own.", ge=0)
    max_planted: float = threshold(0, "Most names of betting and adult sites, anywhere on the page.", ge=0)
    min_characters: int = threshold(120, "Fewest letters and digits: about 140 characters of prose.", ge=1)
    min_main_text: float = threshold(0.7, "Least probability of main text, not links or teasers.", ge=0, le=1)
    min_prose: float = threshold(0.1, "Least share of the text that is in sentences.", ge=0, le=1)
    max_cut_off: float = threshold(0.5, "Highest share of the text that is in lines cut off by `...`.", ge=0, le=1)
    max_repetition: float = threshold(0.3, "Highest share of the text that repeats an earlier 10-gram.", ge=0, le=1)


class Trim(Section):
    min_documents: int = setting(10, "A line recurs if this many different documents have it. 0 cuts no line.", ge=0)

    @field_validator("min_documents")
    @classmethod
    def _more_than_one(cls, value: int) -> int:
        if value == 1:
            raise ValueError("every line is in one document")
        return value


class Dedup(Section):
    similarity: float = threshold(0.8, "Least estimated Jaccard similarity of two duplicates.", ge=0.7, le=1)


class Decontaminate(Section):
    tasks: FileNames = setting([], "Task folders. Documents that hold their `dev` or `test` examples are dropped.")
    max_overlap: float = threshold(0.8, "Highest share of an example that a document may hold.", ge=0.3, le=1)


class Reference(Section):
    characters: int = setting(8_000_000, "Size of the sample that models are fitted on.", ge=50_000)


class Kenlm(Section):
    model: FileName = setting("", "Your own ARPA or binary model of characters, in place of a fitted one.")
    order: int = setting(4, "Longest n-gram.", ge=2, le=6)


class Gpt(Section):
    model: ModelName = setting("", "A transformers causal model, by hub name or folder, in place of a fitted one.")
    tokens: int = setting(0, "Tokens to train the scorer on. 0 picks a budget for the machine.", ge=0)


class Perplexity(Section):
    windows: int = setting(4, "The GPT scores up to this many windows from across a document.", ge=1)
    window: int = setting(64, "Characters in a window. The fitted GPT reads 64 at a time.", ge=8, le=8192)
    precision: Literal["auto", "fp32", "bf16"] = setting(
        "auto", "Of the GPT. `auto` is bf16 where the hardware has it."
    )
    allow_for_genre: bool = setting(True, "Discount what rare characters and classical or spoken particles explain.")
    calibrate_on: Literal["reference", "crawl"] = setting("reference", "The text whose percentiles count as normal.")
    cascade: bool = threshold(True, "The GPT scores only what KenLM leaves in doubt. `false` sends it everything.")
    curve: Literal["halving", "buckets"] = threshold(
        "halving", "`buckets` keeps 1, 0.6 and 0.1, split at percentiles 30 and 60."
    )
    percentile: int = threshold(99, "Thinning starts at this percentile of the hardest source.", ge=1, le=100)
    halving: float = threshold(1.2, "From there, this factor in perplexity halves the chance of being kept.", gt=1)
    seed: int = threshold(0, "Seed of the draw.", ge=0)


class Classifier(Section):
    characters: int = setting(3_000_000, "Size of the sample from each side, reference and crawl.", ge=10_000)
    good: FileNames = setting([], "Files of your own good documents. Their labels never flip.")
    bad: FileNames = setting([], "Files of your own bad documents.")
    start: Literal["junk", "crawl"] = setting("junk", "What starts negative: known and made-up junk, or all the crawl.")
    longest_gram: int = setting(2, "Features are runs of up to this many characters.", ge=2, le=5)
    rounds: int = setting(5, "Most rounds of label flips.", ge=0)
    flip_up: float = setting(0.8, "A document turns positive above this out-of-fold probability.", gt=0.5, le=1)
    flip_down: float = setting(0.3, "A document turns negative below this one.", ge=0, lt=0.5)


class Quality(Section):
    min_cohesion: float = threshold(0.015, "Least share of telling words that an earlier passage has too.", ge=0, le=1)
    max_keyword: float = threshold(0.12, "Highest share of the text that one keyword covers.", ge=0, le=1)
    threshold: float = threshold(0.6, "Least probability of good text, by the classifier.", ge=0, le=1)


class Gate(Section):
    min_documents: int = setting(1, "A release with fewer documents is held until someone accepts it.", ge=0)
    min_yield: float = setting(0, "So is one that keeps a smaller share of its new, distinct records.", ge=0, le=1)
    min_quality: float = setting(0, "Or whose new documents have a lower mean `quality`.", ge=0, le=1)
    max_loss: float = setting(0.5, "Or that has lost a greater share of the last accepted release.", ge=0, le=1)
    max_change: float = setting(3, "Or whose yield or median perplexity differs from that one's by this factor.", gt=1)


class Tokenizer(Section):
    size: int = setting(
        16384, "Most tokens in the vocabulary, words included. Rarer characters are spelled in bytes.", ge=512
    )


class Tokenize(Section):
    validation_share: float = setting(0.02, "Share of documents in the validation shards.", ge=0, le=0.5)
    seed: int = setting(0, "Seed of the split.", ge=0)


Recompute = Literal["norms", "feed_forward", "layers"]


class Annotate(Section):
    tagger: ModelName = setting(
        "zh_core_web_sm", "A spaCy pipeline with a tagger, parser and ner: a package or folder."
    )
    characters: int = setting(0, "How much of the release to annotate, at least. 0 takes the recipe's.", ge=0)


class Train(Section):
    steps: int = setting(0, "Steps over all stacking stages. 0 takes the recipe's.", ge=0)
    tensor_parallel: int = setting(0, "Processes that share each layer and each sequence. 0 takes the recipe's.", ge=0)
    pipeline_parallel: int = setting(0, "Processes that the layers are divided among. 0 takes the recipe's.", ge=0)
    data_parallel: int = setting(0, "Copies of the model. 0 is as many as the GPUs and batch allow, or 1.", ge=0)
    nodes: int = setting(1, "Machines, without Slurm. Each of the others runs `wenmai join`.", ge=1)
    micro_batch: int = setting(0, "Most sequences in one pass of one process. 0 takes the recipe's.", ge=0)
    recompute: Recompute = setting(
        "feed_forward", "What the backward pass works out again, from fastest to leanest. Each includes the one before."
    )
    transformer_engine: bool = setting(True, "On GPUs, use Transformer Engine's layers if it is installed.")
    precision: Literal["auto", "fp32", "bf16"] = setting("auto", "`auto` is bf16 on a GPU, else fp32.")
    checkpoint_minutes: float = setting(10, "Time between checkpoints. Each stage also ends with one.", ge=0)
    builders: int = setting(-1, "Processes that build examples ahead. -1 is 4 for a GPU, else 0.", ge=-1)
    dialogues: FileNames = setting([], "For ERNIE 1.0's dialogue task. Empty takes the recipe's.")
    triples: FileNames = setting([], "For ERNIE 3.0's knowledge task. Empty takes the recipe's.")
    lexicons: FileNames = setting([], "Names that knowledge masking hides whole. Empty takes the recipe's.")

    def is_bf16(self, gpu: bool) -> bool:
        return self.precision == "bf16" or (self.precision == "auto" and gpu)


class Finetune(Section):
    epochs: float = setting(0, "Passes over `train`. 0 chooses by the task's kind and size. `train.steps` wins.", ge=0)
    learning_rate: float = setting(0, "The highest rate. 0 chooses by the model's width.", ge=0)
    batch: int = setting(32, "Sequences in a step.", ge=1)
    length: int = setting(512, "Most tokens in a sequence, if the model takes so many.", ge=32)
    examples: int = setting(0, "Train on a fixed sample of so many examples. 0 takes all.", ge=0)
    seed: int = setting(1, "Of the head's weights, the order and the dropout.", ge=0, lt=1 << 31)
    tower_only: bool = setting(False, "Leave the backbone of an ERNIE 3.0 as it is.")
    untrained: bool = setting(False, "Start from random weights, to see what pre-training is worth.")


class Distill(Section):
    soft_share: float = setting(
        0.5, "Of the loss, that the teachers' labels have. The gold ones have the rest.", ge=0, le=1
    )
    temperature: float = setting(2, "Of the teachers' labels.", gt=0)
    general_examples: int = setting(20_000, "Most examples that are taken from `--corpus`.", ge=1)
    sampled: int = setting(2, "autodisc: assistants in a step, beside the largest and the smallest.", ge=0)
    tradeoff: float = setting(
        0.2, "autodisc: the score that an assistant gains by leaving all of the teacher out.", ge=0
    )
    virtual_weight: float = setting(1, "virt: of the loss on the attention between the two texts.", ge=0)
    interaction: bool = setting(
        False, "virt: the texts' last states attend to each other. Each token's is then cached."
    )
    threads: int = setting(1, "That a request may use, when latency is measured and in `rank`.", ge=1)
    cache: FileName = setting("", "A folder for what the teacher says, which runs can share. By default, OUT/said.")


class Slurm(Section):
    partition: str = setting(
        "", "Train through Slurm, in this partition. If it is empty, train on this machine.", pattern=r"^[\w,.-]*$"
    )
    nodes: int = setting(1, "Machines that the processes are divided among.", ge=1)
    gpus_per_node: int = setting(8, "0 trains on CPUs.", ge=0)
    cpus_per_task: int = setting(4, "Cores for each process.", ge=1)
    minutes: int = setting(1440, "The job's time limit. At the limit it is requeued.", ge=5)
    options: dict[str, str | int] = setting({}, "Further long options of sbatch, such as `account`.")


class Spark(Section):
    master: str = setting("local[*,3]", "Spark master URL. The default uses every core and tries a task 3 times.")
    conf: dict[str, str | int | float | bool] = setting({}, "Further Spark properties.")


class Settings(Section):
    crawl: Crawl = Crawl()
    fetch: Fetch = Fetch()
    extract: Extract = Extract()
    filter: Filter = Filter()
    trim: Trim = Trim()
    dedup: Dedup = Dedup()
    decontaminate: Decontaminate = Decontaminate()
    reference: Reference = Reference()
    kenlm: Kenlm = Kenlm()
    gpt: Gpt = Gpt()
    perplexity: Perplexity = Perplexity()
    classifier: Classifier = Classifier()
    quality: Quality = Quality()
    gate: Gate = Gate()
    tokenizer: Tokenizer = Tokenizer()
    tokenize: Tokenize = Tokenize()
    annotate: Annotate = Annotate()
    train: Train = Train()
    finetune: Finetune = Finetune()
    distill: Distill = Distill()
    slurm: Slurm = Slurm()
    spark: Spark = Spark()


# These describe a machine or a run. A workspace remembers the other sections.
PER_CALL = frozenset({"annotate", "train", "finetune", "distill", "slurm", "spark"})
