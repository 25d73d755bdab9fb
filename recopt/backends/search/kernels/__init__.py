"""The compiled searches: one for trees and linear models, and one for ReLU networks."""
