"""Built-in functions as pypmml computes them, to the last bit.

IEEE 754 does not fix the last bits of functions such as exp, and Java's differ from NumPy's.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from recopt.models.files.pmml.java import java
from recopt.numerics import Floats

_ROWS_A_CALL = 100_000
_PARAMETERS = ("a", "b")
_DOUBLE = 'dataType="double" optype="continuous"'


def in_engine(name: str, in_numpy: Callable[..., Floats], *arguments: Floats) -> Floats:
    """The function `name`. JSON holds only finite numbers, so `in_numpy` gives all others."""
    results = np.array(in_numpy(*arguments))
    rows = np.column_stack(arguments)
    is_finite = np.isfinite(results) & np.isfinite(rows).all(axis=1)
    distinct, which = np.unique(rows[is_finite], axis=0, return_inverse=True)
    engine = _engine(java(), name, len(arguments))
    answers = []
    for start in range(0, len(distinct), _ROWS_A_CALL):
        chunk = distinct[start : start + _ROWS_A_CALL].tolist()
        request = json.dumps([dict(zip(_PARAMETERS, row, strict=False)) for row in chunk])
        answers += [reply["result"] for reply in json.loads(engine.predict(request))]
    found = np.array(answers, dtype=np.float64)[which.ravel()]
    results[is_finite] = np.where(np.isfinite(found), found, results[is_finite])
    return results


@cache
def _engine(gateway: Any, name: str, arity: int) -> Any:
    """A model whose prediction is the function of its inputs."""
    parameters = _PARAMETERS[:arity]
    fields = "".join(f'<DataField name="{each}" {_DOUBLE}/>' for each in parameters)
    inputs = "".join(f'<MiningField name="{each}"/>' for each in parameters)
    references = "".join(f'<FieldRef field="{each}"/>' for each in parameters)
    document = f"""<PMML version="4.4">
      <Header/>
      <DataDictionary>{fields}</DataDictionary>
      <RegressionModel functionName="regression">
        <MiningSchema>{inputs}</MiningSchema>
        <Output><OutputField name="result" feature="predictedValue" {_DOUBLE}/></Output>
        <LocalTransformations>
          <DerivedField name="applied" {_DOUBLE}>
            <Apply function="{name}">{references}</Apply>
          </DerivedField>
        </LocalTransformations>
        <RegressionTable intercept="0">
          <NumericPredictor name="applied" coefficient="1"/>
        </RegressionTable>
      </RegressionModel>
    </PMML>"""
    return gateway.jvm.org.pmml4s.model.Model.fromString(document)
