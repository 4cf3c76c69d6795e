// Generating text. python/taper/_generate.py keeps each generator to one thread at a time.
#include "taper/text.h"

#include <nanobind/stl/string_view.h>

#include "bindings.h"

namespace taper::python {
namespace {

void load_tokenizer(Tokenizer* self, const Loaded& loaded,
                    const std::optional<std::filesystem::path>& path) {
  without_gil([&] {
    new (self) Tokenizer(path ? Tokenizer(read_tokenizer_files(*path)) : Tokenizer(loaded.program));
  });
}

void start(TextGenerator& self, const std::string& prompt, const TextOptions& options) {
  without_gil([&] { self.start(prompt, options); });
}

/// Each message is a JSON object.
void start_chat(TextGenerator& self, const std::vector<std::string>& objects,
                const TextOptions& options, const std::string& variables) {
  std::vector<Message> messages(objects.size());
  for (size_t k = 0; k < objects.size(); ++k) messages[k].fields = objects[k];
  without_gil([&] { self.start_chat(messages, options, variables); });
}

void start_audio(TextGenerator& self, const Array& samples, const TextOptions& options) {
  const TensorView view = view_of(samples);
  without_gil([&] { self.start_audio(view, options); });
}

std::optional<std::string> next_piece(TextGenerator& self) {
  std::optional<std::string> piece;
  without_gil([&] { piece = self.next(); });
  return piece;
}

std::optional<std::string_view> finish_reason(const TextGenerator& self) {
  if (const std::optional<Finish> finish = self.finish()) return to_string(*finish);
  return std::nullopt;
}

}  // namespace

void define_text(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("__init__", load_tokenizer, nb::arg(), nb::arg().none())
      .def("has_chat_template", &Tokenizer::has_chat_template);
  nb::class_<TextOptions>(module, "TextOptions")
      .def(nb::init<>())
      .def_rw("temperature", &TextOptions::temperature)
      .def_rw("top_k", &TextOptions::top_k)
      .def_rw("top_p", &TextOptions::top_p)
      .def_rw("min_p", &TextOptions::min_p)
      .def_rw("repeat_penalty", &TextOptions::repeat_penalty)
      .def_rw("seed", &TextOptions::seed)
      .def_rw("max_tokens", &TextOptions::max_tokens)
      .def_rw("ignore_eos", &TextOptions::ignore_eos)
      .def_rw("stop", &TextOptions::stop)
      .def_rw("schema", &TextOptions::schema);
  nb::class_<TextGenerator>(module, "TextGenerator")
      .def("start", start)
      .def("start_chat", start_chat)
      .def("start_audio", start_audio)
      .def("next", next_piece)
      .def("finish_reason", finish_reason)
      .def("prompt_tokens", &TextGenerator::prompt_tokens)
      .def("answer_tokens", &TextGenerator::answer_tokens)
      .def("cancel", &TextGenerator::cancel);
}

}  // namespace taper::python
