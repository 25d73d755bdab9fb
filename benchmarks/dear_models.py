"""The DEAR paper's two classifiers (its appendix B), trained once and kept on disk."""

import os
from itertools import pairwise
from pathlib import Path

import torch
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import recopt as ro
from benchmarks.tasks import load

CACHE = Path(os.environ.get("RECOPT_CACHE", Path.home() / ".cache" / "recopt")) / "dear"
# Batch size, epochs and learning rate, from the paper's table 3.
TRAINING = {"adult": (512, 50, 0.002), "compas": (32, 40, 0.002), "gmc": (64, 30, 0.001)}
HIDDEN = {"logistic": (), "network": (18, 9, 3)}
# From the paper's table 5.
AUTOENCODERS = {
    "adult": {"encoder": (16, 32), "decoder": (16, 32), "latent": 10},
    "compas": {"encoder": (8, 10), "decoder": (10, 8), "latent": 5},
    "gmc": {"encoder": (8, 10), "decoder": (10, 8), "latent": 5},
}


def setting(data, classifier):
    """The problem under L1(), the test rows that are refused, and the test accuracy."""
    task = load(f"dear_{data}")
    (X, y), (X_test, y_test) = task.train, task.test
    text = list(X.select_dtypes(exclude="number"))
    encoder = OneHotEncoder(drop="if_binary", sparse_output=False)
    preprocess = ColumnTransformer([("text", encoder, text)], remainder=MinMaxScaler()).fit(X)
    inputs = torch.tensor(preprocess.transform(X), dtype=torch.float32)
    module = _module(inputs.shape[1], classifier)
    stored = CACHE / f"{data}_{classifier}.pt"
    if not stored.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        labels = torch.tensor(y.to_numpy(), dtype=torch.float32)
        torch.save(_trained(inputs, labels, data, classifier).state_dict(), stored)
    module.load_state_dict(torch.load(stored, weights_only=True))
    model = ro.TorchModel(module, output="logit", preprocess=preprocess)
    problem = ro.Problem(model, X, target=task.target, rules=task.rules, cost=ro.L1())
    accuracy = float((model.predict(X_test) == y_test).mean())
    return problem, X_test[~problem.accepts(X_test)], accuracy


def fitted_dear(data, problem, as_printed=False):
    """One for each data set: what DEAR learns does not depend on the classifier."""
    stored = CACHE / f"{data}{'_paper' * as_printed}.safetensors"
    if not stored.exists():
        given = {"loss": "paper", **AUTOENCODERS[data]} if as_printed else {}
        ro.backends.DEAR(**given).fit(problem).save(stored)
    return ro.backends.DEAR.load(stored)


def _module(width, classifier):
    layers = []
    for a, b in pairwise((width, *HIDDEN[classifier], 1)):
        layers += [torch.nn.Linear(a, b), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


def _trained(inputs, labels, data, classifier):
    """The first seed whose model predicts both classes: a last layer of 3 ReLUs sometimes dies."""
    batch, epochs, rate = TRAINING[data]
    for seed in range(10):
        torch.manual_seed(seed)
        module = _module(inputs.shape[1], classifier)
        optimizer = torch.optim.Adam(module.parameters(), rate, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(inputs)).split(batch):
                logits = module(inputs[rows])[:, 0]
                optimizer.zero_grad()
                torch.nn.functional.binary_cross_entropy_with_logits(
                    logits, labels[rows]
                ).backward()
                optimizer.step()
        if len(torch.unique(module(inputs) > 0)) == 2:
            return module
    raise SystemExit(f"Ten seeds gave a constant {classifier} on {data}.")
