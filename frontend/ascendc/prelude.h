// Read ahead of every file that is imported.

#include "language.h"
#include "instructions.h"

// Headers often count on their includer for these.
using namespace AscendC;
using namespace AscendC::Reg;

// The names of these macros are the user's again.
#undef OP
#undef MODES
#undef ZEROING_
#undef PRECISION
#undef T_
#undef U_
#undef MERGE
#undef MASK
#undef HALF
#undef LAYOUT
#undef BYTES
#undef MASK_BINARY
#undef MASK_UNARY
#undef MASK_COPY
#undef MASK_HALF
#undef MASK_SHUFFLE
#undef BOTH
#undef UNARY
#undef BINARY
#undef FUSED
#undef SCALAR
#undef SHIFT
#undef APPROXIMATE
#undef COMPARES
#undef MOVE
#undef EXP_SUB
#undef MULS_CAST
#undef SHUFFLE
#undef RESIZE
#undef SQUEEZE
#undef OLD_REDUCE
#undef AT
#undef MOVING
#undef LOAD_DIST
#undef STORE_DIST
#undef MASK_DIST
#undef REGISTER
#undef LOADS
#undef STORES
#undef GATHER
#undef GATHER_BLOCKS
#undef SCATTER
#undef STREAM
#undef POST
#undef PRIME
#undef LOAD_STREAM
#undef STORE_STREAM
#undef FLUSH
