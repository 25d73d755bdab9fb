"""Branch and bound over boxes of pieces, for a ReLU network beside trees or behind `Derived`.

The network kernels take no trees and no products, and the tree kernels take no hidden units. So
each solves a box with the rest relaxed, and both optima are lower bounds.

    branch      the search over one row's boxes
    engines     one box, put to either set of kernels
    formula     the constraints that are written anew for each box, and the cases of a policy
    estimates   sums of terms that a network's activity does not exceed in a box
    products    McCormick's constraints for a box
    box         a box, and what its points can still spend
"""
