import numpy as np
import pytest

import tessera

CONTRACTIONS = ("conv", "conv_transpose", "matmul")


@pytest.mark.parametrize("folder", ["core", "wide"])
def test_every_contraction_of_a_real_model_gets_a_dense_kernel_and_the_bytes_hold(corpus, folder):
    paths = sorted((corpus / folder).glob("*.tflite"))
    assert paths
    for path in paths:
        sealed, stored = tessera.load(path).to_bytes(), np.load(path.with_suffix(".npz"))
        for kernels in tessera.kernel_sets()[1:]:
            model = tessera.load(sealed, kernels=kernels, threads=2)
            used = {node.kernel for node in model.explain() if node.op in CONTRACTIONS}
            assert used and all(name.startswith(("gemm_", "depthwise_")) for name in used), path
            outputs = model.run(*(stored[f"in{i}"][0] for i in range(len(model.inputs))))
            for i, output in enumerate(outputs):
                np.testing.assert_array_equal(output, stored[f"out{i}"][0], f"{path} {kernels}")
