#pragma once

namespace lanefuse::detail::cpu {

/// A function from the module of shipped ops for this CPU, which is loaded on first use.
/// Each ISA has a shared object of its own. Linked together, they would share inline functions and static
/// initialisers, and an older CPU would meet newer instructions.
void* module_function(const char* name);

}  // namespace lanefuse::detail::cpu
