#include "aten/rules/layer/families.h"

namespace taper::aten {

void add_layer_rules(Rules& moving, Rules& arithmetic) {
  layer::add_activation_rules(arithmetic);
  layer::add_attention_rules(arithmetic);
  layer::add_convolution_rules(arithmetic);
  layer::add_detection_rules(arithmetic);
  layer::add_distance_rules(arithmetic);
  layer::add_einsum_rules(arithmetic);
  layer::add_embedding_bag_rules(arithmetic);
  layer::add_fake_quantization_rules(moving);  // They widen 16-bit floats by themselves.
  layer::add_fourier_rules(arithmetic);
  layer::add_loss_rules(arithmetic);
  layer::add_normalization_rules(arithmetic);
  layer::add_pooling_rules(arithmetic);
  layer::add_position_sensitive_rules(arithmetic);
  layer::add_matmul_rules(arithmetic);
  layer::add_recurrent_rules(arithmetic);
  layer::add_resizing_rules(arithmetic);
  layer::add_sampling_rules(arithmetic);
  layer::add_spectrogram_rules(arithmetic);
}

}  // namespace taper::aten
