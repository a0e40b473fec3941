"""The validator must fail on each kind of disagreement. Each test spoils a copy of the project."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROJECT = Path(__file__).parents[2]
HEADER = "ops/norm/rms_norm.h"
ENTRY = "ops/manifest/rms_norm.json"


class Validator(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.root = Path(directory.name)
        for folder in ("ops", "tests", "bench", "docs", "python"):
            shutil.copytree(PROJECT / folder, self.root / folder)

    def run_validator(self, *flags):
        command = [sys.executable, PROJECT / "tools/manifest.py", "--root", self.root, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def expect_failure(self, message):
        result = self.run_validator()
        self.assertEqual(result.returncode, 1)
        self.assertIn(message, result.stderr)
        self.assertNotIn("Traceback", result.stderr)

    def expect_each_to_fail(self, *changes):
        for name, old, new, message in changes:
            with self.subTest(message):
                path = self.root / name
                original = path.read_bytes()
                self.assertIn(old.encode(), original)
                path.write_bytes(original.replace(old.encode(), new.encode()))
                try:
                    self.expect_failure(message)
                finally:
                    path.write_bytes(original)

    def test_signatures_and_defaults(self):
        self.expect_each_to_fail(
            (HEADER, "1e-6F", "1e-5F", "RmsNormArgs::eps defaults to 1e-05, but the entry says 1e-06"),
            (HEADER, "float eps", "float epsilon", "float epsilon"),
            (HEADER, "  AnyView out", "  ConstAnyView out", "ConstAnyView out"),
            (HEADER, "optional [N]", "[N]", "whether weight is optional"),
            (HEADER, "f32, f16 or bf16", "f32", "RmsNormArgs::x takes ['f32']"),
            (HEADER, "rms_norm(CudaStream", "rms(CudaStream", "does not declare rms_norm(CudaStream"),
            ("ops/moe/fused_topk.h", "::kSoftmax", "::kSigmoid", "scoring_func defaults to sigmoid"),
            ("ops/moe/fused_topk.h", "top_k = 0", "top_k = 8", "top_k defaults to 8, but the entry says None"),
        )

    def test_objects(self):
        configs = "ops/norm/norm_object.h"
        self.expect_each_to_fail(
            (HEADER, "class RMSNormFwdOp", "class Norm", "no class RMSNormFwdOp"),
            (configs, "1e-5F", "1e-4F", "LayerNormConfig::eps defaults to 0.0001"),
            (configs, "Commitment<int64_t> N", "int64_t N", "has the commitments ['M', 'dtype']"),
        )

    def test_python_signatures(self):
        norms, objects = "python/lanefuse/_norms.py", "python/lanefuse/_objects.py"
        self.expect_each_to_fail(
            (norms, "eps: float = 1e-6", "eps: float = 1e-3", "in Python's rms_norm, eps is 0.001 by default"),
            (
                norms,
                "    *,\n    weight_offset",
                "    weight_offset",
                "Python has rms_norm(x, weight=None, eps=1e-06, w",
            ),
            (norms, "gate: Tensor", "factor: Tensor", "Python's ada_layer_norm_zero lacks gate"),
            ("python/lanefuse/__init__.py", "    softmax,\n", "", "the Python package exports no function softmax"),
            ("python/lanefuse/__init__.py", "    FusedTopKOp,\n", "", "exports no class FusedTopKOp"),
            (objects, "    N: int | None = None\n", "", "Python's RMSNormFwdOp has the fields"),
            (objects, "dim: int = -1", "dim: int = 0", "Python's CumsumFwdOp has the fields"),
        )

    def test_a_required_size_that_the_inputs_give(self):
        self.expect_each_to_fail(
            ("ops/manifest/fused_topk.json", "[num_tokens, num_experts]", "[T, top_k]", "top_k is required, though")
        )

    def test_an_op_without_an_entry(self):
        (self.root / ENTRY).unlink()
        self.expect_failure("rms_norm has no entry")

    def test_an_entry_without_a_test_or_a_benchmark(self):
        self.expect_each_to_fail(
            ("tests/ops/scan_test.cpp", "LANEFUSE_TEST(", "TEST(", "cumsum.json: no cross-backend test"),
            ("tests/ops/crop_resize_normalize_test.cpp", "NormalizeArgs", "Other", "normalize.json: no cross-backend"),
            ("bench/case_for.cpp", '"softmax"', '"other"', "softmax.json: it has no benchmark"),
        )

    def test_broken_entries(self):
        self.expect_each_to_fail(
            (ENTRY, '"family": "norm",', '"family": "norm"', "rms_norm.json: Expecting ',' delimiter: line 4"),
            (ENTRY, '"formula"', '"formulae"', 'it needs "formula"'),
            (ENTRY, '"role": "input", ', "", "'role' is missing"),
            (ENTRY, "2*M*N", "2*M*H", "leaves ['H'] undefined"),
        )

    def test_a_stale_table_is_written_again(self):
        entry = self.root / ENTRY
        # Saved as an editor on Windows might.
        entry.write_bytes(b"\xef\xbb\xbf" + entry.read_bytes().replace(b"RMS(x)", b"rms(x)").replace(b"\n", b"\r\n"))
        self.expect_failure("is out of date")
        self.run_validator("--write-docs")
        self.assertIn(b"rms(x)", (self.root / "docs/ops.md").read_bytes())
        self.assertEqual(self.run_validator().returncode, 0)


if __name__ == "__main__":
    unittest.main()
