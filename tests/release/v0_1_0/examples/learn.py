"""Grow a credit tree that leaves refused applicants a way out, and prove it on new ones."""

from sklearn.model_selection import train_test_split

import recopt as ro

data = ro.datasets.german_credit()
X, X_new, y, y_new = train_test_split(data.X, data.y, random_state=0)
terms = {"rules": data.rules, "target": data.target, "budget": 0.2, "max_depth": 5}

plain = ro.RecourseTreeClassifier(**terms, recourse_weight=0).fit(X, y)
aware = ro.RecourseTreeClassifier(**terms, recourse_weight=0.3, max_risk=0.02).fit(X, y)
for name, tree in {"Plain": plain, "Recourse-aware": aware}.items():
    print(f"{name} tree, accuracy {tree.score(X_new, y_new):.1%} on new applicants.")
    print(ro.audit(tree.to_problem(), X_new, budget=0.2), end="\n\n")

print(aware.to_text(labels=data.labels))
aware.plot(labels=data.labels).figure.savefig("tree.png")

# A tree that already exists can be repaired instead, by flipping its cheapest leaves.
print(ro.relabel(plain.to_problem(), X, y, budget=0.2, max_risk=0.02))
