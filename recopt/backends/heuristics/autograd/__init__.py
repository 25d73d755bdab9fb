"""The parts that import torch. Backends import them only when they run."""
