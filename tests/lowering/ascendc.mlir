// RUN: xasc-opt %s --split-input-file --verify-diagnostics -t ascendc | filecheck %s

// Names are made safe, and what nothing uses is left out.
func.func @"class"(%new: memref<64xf32, #asc.ub>, %half: f32, %idle: memref<64xf32, #asc.ub>, %0: index) {
  %c0 = arith.constant 0 : index
  %dead = arith.muli %0, %0 : index
  asc.vf {
    %for = ascv.create_mask b32 all
    %spare = ascv.create_mask b16 all
    %a.b = ascv.load_align %new + %c0 : !ascv.reg<f32>
    %a-b = ascv.muls %a.b, %half, %for : !ascv.reg<f32>
    ascv.store_align %a-b, %new + %c0, %for
  }
  func.return
}
// CHECK:      __simd_vf__ inline void class_vf(__ubuf__ float* new_, float half_)
// CHECK-NEXT: {
// CHECK-NEXT:   Reg::RegTensor<float> a_b, a_b_1;
// CHECK-NEXT:   Reg::MaskReg for_ = Reg::CreateMask<uint32_t, Reg::MaskPattern::ALL>();
// CHECK-NEXT:   Reg::LoadAlign(a_b, new_);
// CHECK-NEXT:   Reg::Muls(a_b_1, a_b, half_, for_);
// CHECK-NEXT:   Reg::StoreAlign(new_, a_b_1, for_);
// CHECK-NEXT: }
// CHECK-NOT:  dead
// CHECK:      aclError class_(float* new_, float half_, {{\[\[}}maybe_unused]] float* idle,

// -----

// Carried registers that change places need a third, and a count is one variable.
func.func @swap(%x: memref<?xf32, #asc.ub>, %n: index, %trips: index) {
  %c0 = arith.constant 0 : index
  %c256 = arith.constant 256 : index
  asc.vf {
    %p = ascv.load_align %x + %c0 : !ascv.reg<f32>
    %q = ascv.load_align %x + %c256 : !ascv.reg<f32>
    %r, %s, %end = ascv.loop %i to %trips iter_args(%a = %p, %b = %q, %left = %n) {
      %some, %rest = ascv.update_mask b32 %left
      %at = arith.muli %i, %c256 : index
      ascv.store_align %a, %x + %at, %some
      ascv.yield %b, %a, %rest
    }
  }
  func.return
}
// CHECK:      uint32_t left = n;
// CHECK-NEXT: for (uint16_t i = 0; i < trips; ++i) {
// CHECK-NEXT:   Reg::RegTensor<float> a;
// CHECK-NEXT:   Reg::MaskReg some = Reg::UpdateMask<uint32_t>(left);
// CHECK-NEXT:   Reg::StoreAlign(x + i * 64, p, some);
// CHECK-NEXT:   Reg::Move(a, p);
// CHECK-NEXT:   Reg::Move(p, q);
// CHECK-NEXT:   Reg::Move(q, a);
// CHECK-NEXT: }

// -----

func.func @early(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: ascendc.mlir:59:3: error: can't write arith.negf as Ascend C: it is no instruction yet; add -p asc-compile
  %y = arith.negf %x : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

func.func @logical(%x: memref<64xf32, #asc.ub>) {
  %c0 = arith.constant 0 : index
  asc.vf {
    // CHECK: ascendc.mlir:69:5: error: can't write ascv.load as Ascend C: it is no instruction yet
    %a = ascv.load %x[%c0] : !ascv.reg<f32>
  }
  func.return
}

// -----

func.func @scalar(%one: f32) {
  // CHECK: ascendc.mlir:78:3: error: can't write math.tanh on a scalar in C++
  %0 = math.tanh %one : f32
  func.return
}
