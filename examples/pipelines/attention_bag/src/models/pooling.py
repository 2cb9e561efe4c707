import torch
from torch import nn


class QueryPooling(nn.Module):
    """Each target attends to all tokens with a query of its own."""

    def __init__(self, dim, targets):
        super().__init__()
        self.queries = nn.Parameter(torch.randn(targets, dim) / dim**0.5)
        self.classifier = nn.Linear(dim, targets)

    def forward(self, tokens):
        attention = (tokens @ self.queries.T).softmax(dim=0)
        return (attention * self.classifier(tokens)).sum(dim=0)
