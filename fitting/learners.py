"""Fits boosted trees and small networks, and turns each into the arrays that Wenmai's kernels read."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import nn

from pipeline.extract.forest import Forest
from pipeline.extract.networks import Networks, squash


def fit_forest(x: np.ndarray, y: np.ndarray, weight: np.ndarray, trees: int, rate: float, depth: int = 5) -> Forest:
    model = HistGradientBoostingClassifier(
        max_iter=trees,
        learning_rate=rate,
        max_depth=depth,
        max_leaf_nodes=None,
        max_features=0.2,
        max_bins=63,
        l2_regularization=10,
        early_stopping=False,
        random_state=0,
    ).fit(x, y, sample_weight=weight / weight.mean())
    inner = 2**depth - 1
    feature, threshold = np.zeros((trees, inner), np.uint16), np.full((trees, inner), np.inf, np.float32)
    leaf = np.zeros((trees, inner + 1), np.float32)
    for tree, (predictor,) in enumerate(model._predictors):
        waiting = [(0, 0)]
        while waiting:
            place, index = waiting.pop()
            node = predictor.nodes[index]
            if place >= inner:
                leaf[tree, place - inner] = node["value"]
            elif node["is_leaf"]:  # an early leaf: nothing is above infinity, so rows go left
                waiting.append((2 * place + 1, index))
            else:
                feature[tree, place] = node["feature_idx"]
                below = np.float32(node["num_threshold"])  # rounded down, so that every float32 goes the same way
                threshold[tree, place] = below if below <= node["num_threshold"] else np.nextafter(below, -np.inf)
                waiting += [(2 * place + 1, node["left"]), (2 * place + 2, node["right"])]
    leaf[0] += model._baseline_prediction.item()
    forest = Forest(feature, threshold, leaf)
    np.testing.assert_allclose(forest.probability(x[:2000]), model.predict_proba(x[:2000])[:, 1], atol=1e-4)
    return forest


def fit_networks(x: np.ndarray, y: np.ndarray, weight: np.ndarray, count: int) -> Networks:
    """Inputs are dropped at random, so that no one feature, which a new site may lack, is relied on."""
    squashed = torch.from_numpy(squash(x))
    mean, spread = squashed.mean(0), squashed.std(0) + 0.05
    inputs, labels = (squashed - mean) / spread, torch.from_numpy(y).float()
    fitted, expected = [], 0
    for seed in range(count):
        torch.manual_seed(seed)
        first, second, last = nn.Linear(x.shape[1], 64), nn.Linear(64, 32), nn.Linear(32, 1)
        network = nn.Sequential(nn.Dropout(0.3), first, nn.ReLU(), nn.Dropout(0.2), second, nn.ReLU(), last)
        batches = torch.multinomial(torch.from_numpy(weight), 20 * len(x) // 256 * 256, replacement=True).view(-1, 256)
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=len(batches))
        for rows in batches:
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(inputs[rows])[:, 0], labels[rows]).backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            expected += network.eval()(inputs[:2000])[:, 0].sigmoid().numpy() / count
            first.weight /= spread  # the first layer takes over the scaling
            first.bias -= first.weight @ mean
            fitted.append([torch.cat([layer.weight.T, layer.bias[None]]).numpy() for layer in (first, second, last)])
    networks = Networks(*map(np.stack, zip(*fitted, strict=True)))
    np.testing.assert_allclose(networks.probability(x[:2000]), expected, atol=1e-4)
    return networks
