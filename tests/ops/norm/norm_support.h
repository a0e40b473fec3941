#pragma once

#include "../../../fixtures/norm_ops.h"
#include "../../shipped_ops.h"

/// A norm without its type, so that each test is compiled once.
struct TestedNorm {
  NormTraits traits;
  std::function<void(Trial&, const NormViews&)> run;

  template <class Args>
  TestedNorm(const NormOp<Args>& op)
      : traits(op.traits),
        run([op](Trial& trial, const NormViews& views) { run_op(trial, op.args(views)); }) {}
};

inline const std::vector<TestedNorm> kAllNorms{
    norms::kRms, norms::kLayer,  norms::kAddRms,  norms::kAddLayer, norms::kAda,  norms::kAdaZero,
    norms::kFp8, norms::kAddFp8, norms::kSoftmax, norms::kSilu,     norms::kGelu, norms::kGeluTanh};
