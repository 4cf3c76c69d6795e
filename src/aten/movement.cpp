#include "aten/movement.h"

#include <fmt/format.h>

#include <algorithm>

namespace taper::aten {

bool lists(std::string_view names, std::string_view name) {
  return fmt::format(" {} ", names).find(fmt::format(" {} ", name)) != std::string::npos;
}

bool moves_elements(const Signature& functional) {
  constexpr std::string_view kMoving =
      "alias detach clone contiguous lift_fresh resolve_conj resolve_neg positive "
      "dropout feature_dropout alpha_dropout feature_alpha_dropout "
      "view _unsafe_view reshape view_as reshape_as ravel flatten unflatten squeeze unsqueeze "
      "atleast_1d atleast_2d atleast_3d expand expand_as broadcast_to broadcast_tensors meshgrid "
      "permute transpose swapaxes swapdims t mT numpy_T movedim moveaxis "
      "slice narrow select split split_with_sizes unsafe_split tensor_split hsplit vsplit dsplit "
      "chunk unbind diagonal linalg_diagonal unfold as_strided im2col pixel_shuffle "
      "pixel_unshuffle "
      "cat concat concatenate stack hstack vstack dstack column_stack row_stack block_diag "
      "repeat tile repeat_interleave flip fliplr flipud rot90 roll fft_fftshift fft_ifftshift "
      "tril triu diag diagflat diag_embed "
      "index _unsafe_index index_select gather take take_along_dim embedding masked_select "
      "where masked_fill masked_scatter index_put index_copy index_fill put scatter "
      "slice_scatter select_scatter diagonal_scatter "
      "pad constant_pad_nd _pad_circular reflection_pad1d reflection_pad2d reflection_pad3d "
      "replication_pad1d replication_pad2d replication_pad3d "
      "fill zero full full_like new_full scalar_tensor";
  return lists(kMoving, functional.base_name()) &&
         std::ranges::count(functional.formals, "reduce", &Formal::name) == 0;
}

bool is_data(const Formal& formal) {
  return lists(
      "self input A other tensors weight src source values value fill_value s "
      "prepend append",
      formal.name);
}

}  // namespace taper::aten
