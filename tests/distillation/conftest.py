from tests.finetuning.made_up import model, one_thread, task

__all__ = ["model", "one_thread", "task"]
