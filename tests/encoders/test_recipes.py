import json

import numpy as np
import pytest

from pipeline.errors import UsageError
from pipeline.settings.sections import Train
from tests.encoders.conftest import DIALOGUES, RECIPES, tiny, write_lines
from training.catalogue import load_recipe
from training.encoders import sizing
from training.encoders.data.files import read_dialogues, read_lexicons, read_triples
from training.encoders.planning import needs, settled
from training.encoders.tasks import objectives_of
from training.encoders.turns import phases, turns
from training.layout import choose_layout


def tasks(count):
    return {f"task{number}": {"objectives": ["masking"]} for number in range(count)}


@pytest.mark.parametrize(("name", "millions"), [*zip(RECIPES, [103, 236, 103, 103, 103, 9_930], strict=True)])
def test_the_published_sizes_fit_their_gpus_and_only_some_need_annotation(name, millions):
    recipe = load_recipe(name)
    assert sizing.parameters(recipe, recipe.schedule.stages[-1], 21128) / 1e6 == pytest.approx(millions, rel=0.01)
    assert sizing.memory(recipe, 21128, choose_layout(recipe, Train(), 64)).total < 70e9
    assert ("annotation" in needs(recipe)) == (name not in ("bert", "clower"))


def test_the_continual_order_has_the_published_allocation():
    recipe = tiny("ernie2", tasks=tasks(4), schedule={"steps": 200_000})
    assert (phases(recipe) // 1000).tolist() == [[20, 0, 0, 0], [10, 30, 0, 0], [10, 10, 40, 0], [10, 10, 10, 50]]
    assert set(turns(recipe)[60_000:60_012]) == {0, 1, 2}


@pytest.mark.parametrize("order", ["continual", "sequential", "joint"])
@pytest.mark.parametrize(("count", "each"), [(1, 5), (2, 1), (7, 3), (7, 150), (5, 1001)])
def test_every_task_receives_exactly_its_steps(order, count, each):
    recipe = tiny("ernie2", tasks=tasks(count), schedule={"steps": count * each, "order": order})
    assert np.bincount(turns(recipe)).tolist() == [each] * count
    assert order != "sequential" or sorted(turns(recipe)) == turns(recipe).tolist()


def test_a_task_that_is_added_to_a_finished_run_is_trained_beside_the_old_ones():
    recipe = tiny("ernie2", tasks=tasks(4), schedule={"steps": 80_000, "learned": list(tasks(3))})
    assert phases(recipe).tolist() == [[10_000, 10_000, 10_000, 50_000]]


def test_a_task_without_its_file_is_left_out_and_a_file_without_a_task_is_refused(release):
    recipe, lacking = settled(load_recipe("ernie1"), Train())
    assert (list(recipe.tasks), lacking) == (["text"], {"dialogue": "dialogues"})
    with pytest.raises(UsageError, match="no task of the recipe that reads them"):
        settled(load_recipe("bert"), Train(dialogues=[str(release / "dialogues.jsonl")]))


@pytest.mark.parametrize(
    ("objectives", "message"),
    [
        ('["maskng"]', "There is no objective maskng. Name a Python file, or one of .* masking"),
        ('[{ use = "masking", density = 2 }]', "Invalid option of the objective masking: density = 2"),
        ('[{ use = "linguistic", tag = "pos" }]', "pos has to come after masking"),
        ('["masking", "distance"]', "distance makes examples, so it has to come first"),
        ('["masking", "word_masking"]', "needs model.words"),
        ('["generation"]', "needs model.towers"),
        ('["absent.py"]', "There is no file .*absent.py"),
        ('["broken.py"]', "broken.py, line 2: NameError"),
        ('["empty.py"]', "has to define one subclass of Objective"),
    ],
)
def test_a_wrong_objective_is_refused_with_its_cause(tmp_path, objectives, message):
    (tmp_path / "broken.py").write_text("import math\nnonsense\n")
    (tmp_path / "empty.py").write_text("from training.encoders.objective import Objective\n")
    (tmp_path / "mine.toml").write_text(f'base = "bert-demo"\n[tasks.mine]\nobjectives = {objectives}\n')
    with pytest.raises(UsageError, match=message):
        objectives_of(load_recipe(str(tmp_path / "mine.toml")))


def test_a_layout_keeps_clowers_groups_whole_and_has_no_pipeline():
    recipe = load_recipe("clower-demo")
    assert choose_layout(recipe, Train(micro_batch=3), 0, group=8).micro_batch == 8
    assert choose_layout(recipe, Train(), 8, group=8).data == 2
    with pytest.raises(UsageError, match="whole groups of 8"):
        choose_layout(recipe, Train(data_parallel=4), 0, group=8)
    with pytest.raises(UsageError, match="no pipeline parallelism"):
        choose_layout(recipe, Train(pipeline_parallel=2), 0)


def test_dialogues_in_each_shape_are_the_same(tmp_path):
    pairs = [turns[:2] for turns in DIALOGUES]
    (tmp_path / "a.json").write_text(json.dumps([{"messages": [{"message": t} for t in turns]} for turns in pairs]))
    (tmp_path / "b.csv").write_text("Query,Response\n" + "\n".join(map(",".join, pairs)), "gbk")
    (tmp_path / "c.tsv").write_text("\n".join(map("\t".join, pairs)))
    chats = [
        [{"role": "system", "content": "规则"}, *({"role": "user", "content": t} for t in turns)] for turns in pairs
    ]
    write_lines(tmp_path / "d.jsonl", [{"messages": chat} for chat in chats])
    assert [read_dialogues([str(path)]) for path in tmp_path.iterdir()] == [pairs] * 4


def test_a_file_that_cannot_be_used_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"Row 1 of .* A row has `text` with `triples`"):
        read_triples([write_lines(tmp_path / "bare.jsonl", [{"head": "甲", "relation": "是", "tail": "乙"}])])
    with pytest.raises(UsageError, match="there are 1 dialogues"):
        read_dialogues([write_lines(tmp_path / "few.jsonl", [{"turns": ["你好", "再见"]}])])
    with pytest.raises(UsageError, match="Cannot read the lexicon"):
        read_lexicons([str(tmp_path / "absent.txt")])


def test_the_real_files(shared):
    assert len(read_dialogues([str(shared / "tasks/kdconv")])) == 450
    assert len(read_triples([str(shared / "tasks/duie")])) == 7221
    names = read_lexicons([str(shared / "tasks/thuocl")])
    assert 150_000 < len(names) < 157_172
    assert not any("\t" in name or "\ufeff" in name for name in names)
