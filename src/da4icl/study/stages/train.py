"""A fine-tuned baseline's weights, for all its seeds. It sees the support set alone."""

from importlib import import_module

from da4icl.method_settings import method_from
from da4icl.study.job import Job


def train(job: Job) -> None:
    method = method_from(job.params["method"])
    import_module(f"da4icl.methods.{method.module}").train(job.task(), method, job.folder)
